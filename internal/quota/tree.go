// Package quota keeps the books of the queue tree: what each queue uses, which
// jobs its guarantee covers, what its limits allow and what its fair share is.
//
// It knows amounts, not nodes. Every change costs one walk from a leaf to the root.
package quota

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Tree is one configuration of queues. A new configuration makes a new Tree.
type Tree struct {
	Root *Queue
	// Queues are in depth-first order, and each one's ID is its place here.
	Queues []*Queue

	reg    *resource.Registry
	policy model.Policy
	byPath map[model.QueuePath]*Queue
	leaves map[model.QueuePath]*Queue

	// capacity has only what DRF weighs: no single model, and nothing uncounted.
	capacity resource.Demand
	// live is the capacity that guarantees and unlent room must fit in.
	live        resource.Vector
	guaranteed  resource.Demand
	hasFloors   bool
	demandEpoch uint64
	now         model.Time

	changed  []*Queue
	moved    []*Share
	recorded []*Queue
}

// Queue is one node of the tree. The root has depth 0, no path and no guarantee.
type Queue struct {
	ID       int
	Path     model.QueuePath
	Parent   *Queue
	Children []*Queue
	Depth    int
	// Settings include the inherited ones.
	Settings model.QueueSettings
	Weight   model.Weight
	Tier     int
	// Removed leaves are not configured, and exist for the jobs that they still hold.
	Removed bool
	// Safe is the least depth of cover at which no other queue can evict this leaf's jobs.
	Safe int
	// Rebalances says that this leaf's jobs may evict to reach a fair share.
	Rebalances bool

	// Guarantee is what live capacity allows of Promised. Both keep the zeros that were stated.
	Guarantee, Promised resource.Demand
	Max                 resource.Demand

	// Present is what runs or is stopping. Planned is what runs or has a firm reservation.
	Present, Planned resource.Vector

	tree             *Tree
	guarantors       []*Queue // this queue and those above it that have a guarantee, deepest first
	byModel          []resource.Index
	lend             resource.Demand
	floor            resource.Demand // the part of the guarantee that is never lent
	kept             resource.Vector // idle room under the floors of the queues beneath
	held, lent, firm resource.Vector // soft reservations
	cover
	fairness
	history
	isChanged bool
}

// New builds the tree of a valid configuration. Paths in occupied that are not its leaves become Removed leaves.
func New(reg *resource.Registry, config model.Config, occupied []model.QueuePath) *Tree {
	t := &Tree{
		reg: reg, policy: config.Policy, demandEpoch: 1,
		byPath: map[model.QueuePath]*Queue{}, leaves: map[model.QueuePath]*Queue{},
	}
	t.Root = &Queue{tree: t, Weight: model.One, Max: reg.Parts(config.Policy.Pools)}
	t.Root.Settings = model.QueueSettings{
		MinRuntime: &config.Policy.MinRuntime, Grace: &config.Policy.Grace, Packing: config.Policy.Packing,
	}
	t.addAll(t.Root, config.Queues)
	for _, path := range occupied {
		t.addRemoved(path)
	}
	t.number(t.Root)
	for _, q := range t.Root.Children {
		t.guaranteed = t.guaranteed.Plus(q.Promised, 1)
	}
	t.expose(t.Root)
	return t
}

func (t *Tree) addAll(parent *Queue, queues []model.Queue) {
	for i := range queues {
		spec := &queues[i]
		q := t.add(parent, parent.Path.Child(spec.Name), spec.QueueSettings, spec.Guarantees())
		t.byPath[q.Path] = q
		if len(spec.Queues) == 0 {
			t.leaves[q.Path] = q
		}
		t.addAll(q, spec.Queues)
	}
}

func (t *Tree) addRemoved(path model.QueuePath) {
	if t.leaves[path] != nil {
		return
	}
	parent := t.Root
	for above := path; above != ""; above = above.Parent() {
		if q := t.byPath[above]; q != nil && !q.Leaf() {
			parent = q
			break
		}
	}
	q := t.add(parent, path, model.QueueSettings{Draining: new(true)}, nil)
	q.Removed = true
	t.leaves[path] = q
}

func (t *Tree) add(parent *Queue, path model.QueuePath, own model.QueueSettings, guarantee resource.List) *Queue {
	q := &Queue{
		tree: t, Path: path, Parent: parent, Depth: parent.Depth + 1,
		Settings: own.Inherit(parent.Settings),
		Weight:   model.Value(own.Weight, model.One), Tier: model.Value(own.Tier, 0),
		Promised: t.reg.Parts(guarantee), Max: t.reg.Parts(own.Max), lend: t.reg.Parts(own.Lend),
		guarantors: parent.guarantors,
	}
	q.Guarantee = q.Promised
	if slices.ContainsFunc(q.Promised, func(p resource.Part) bool { return p.Amount > 0 }) {
		q.guarantors = append([]*Queue{q}, parent.guarantors...)
	}
	if _, anyModel := guarantee[resource.GPU]; !anyModel {
		for _, p := range q.Promised {
			if _, ok := t.reg.Name(p.Index).Model(); ok {
				q.byModel = append(q.byModel, p.Index)
			}
		}
	}
	t.hasFloors = t.hasFloors || len(q.lend) > 0
	parent.Children = append(parent.Children, q)
	return q
}

func (t *Tree) number(q *Queue) {
	q.ID = len(t.Queues)
	t.Queues = append(t.Queues, q)
	for _, child := range q.Children {
		t.number(child)
	}
}

// expose works out who could evict whom.
func (t *Tree) expose(parent *Queue) {
	owners, lowest, highest := 0, parent.Children[0].Tier, parent.Children[0].Tier
	for _, q := range parent.Children {
		if q.HasGuarantee() {
			owners++
		}
		lowest, highest = min(lowest, q.Tier), max(highest, q.Tier)
	}
	rebalanced := t.policy.Rebalance == model.RebalanceAlways && len(parent.Children) > 1
	for _, q := range parent.Children {
		q.Safe = parent.Safe
		if rebalanced || q.Tier < highest || owners > 1 || (owners == 1 && !q.HasGuarantee()) {
			q.Safe = q.Depth
		}
		q.Rebalances = parent.Rebalances || rebalanced || q.Tier > lowest
		if !q.Leaf() {
			t.expose(q)
		}
	}
}

// Queue returns the configured queue at a path, or nil.
func (t *Tree) Queue(path model.QueuePath) *Queue { return t.byPath[path] }

// Leaf returns the leaf at a path, or nil.
func (t *Tree) Leaf(path model.QueuePath) *Queue { return t.leaves[path] }

// Leaf reports whether jobs go to q.
func (q *Queue) Leaf() bool { return len(q.Children) == 0 }

// HasGuarantee reports whether q is promised anything.
func (q *Queue) HasGuarantee() bool { return q.Guarantor() == q }

// Guarantor returns the nearest queue from q up that is promised anything, or nil.
func (q *Queue) Guarantor() *Queue {
	if len(q.guarantors) == 0 {
		return nil
	}
	return q.guarantors[0]
}

// At returns the queue of that depth on the way from the root to q.
func (q *Queue) At(depth int) *Queue {
	for q.Depth > depth {
		q = q.Parent
	}
	return q
}

// Meet returns the deepest queue that holds both a and b.
func Meet(a, b *Queue) *Queue {
	a, b = a.At(b.Depth), b.At(a.Depth)
	for a != b {
		a, b = a.Parent, b.Parent
	}
	return a
}

// Changed hands over the queues whose Planned or Guarantee changed since the last call.
// The slice is valid until the next change.
func (t *Tree) Changed() []*Queue {
	changed := t.changed
	t.changed = t.changed[:0]
	for _, q := range changed {
		q.isChanged = false
	}
	return changed
}

func (q *Queue) markChanged() {
	q.standingKnown = false
	if !q.isChanged {
		q.isChanged = true
		q.tree.changed = append(q.tree.changed, q)
	}
}
