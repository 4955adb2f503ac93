// Package quota keeps the books of the queue tree: what each queue uses, which
// jobs its guarantee covers, what its limits allow and what its share is.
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
	// live is the capacity that unlent room must fit in, and promisable that for guarantees.
	live, promisable resource.Vector
	models           []GPUModel
	noGPU            Model
	guaranteedGPUs   resource.Amount
	guaranteed       resource.Demand
	hasFloors        bool
	// shrunkAt is the demandEpoch that the guarantees were fitted to, or 0.
	demandEpoch, shrunkAt uint64
	now                   model.Time

	changed, recorded           []*Queue
	changedUsers, recordedUsers []*User
	moved                       []*Holding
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
	// Outranked says that a sibling is of a higher tier.
	Outranked bool
	// Removed leaves are not configured, and exist for the jobs that they still hold.
	Removed bool
	// Safe is the least depth of cover at which no other queue can evict this leaf's jobs.
	Safe int
	// Contested is the same for jobs that give way for a share.
	Contested int

	guarantee
	Max resource.Demand

	// Present is what runs or is stopping. Planned is what runs or has a firm reservation.
	Present, Planned resource.Vector

	tree       *Tree
	guarantors []*Queue // this queue and those above it that have a guarantee, deepest first
	users      map[model.User]*User
	rank       rank
	lend       resource.Demand
	floor      resource.Demand // the part of the guarantee that is never lent
	kept       resource.Vector // idle room under the floors of the queues beneath
	held       resource.Vector // soft reservations
	cover
	fairness
	history
	budget
	isChanged bool
}

// New builds the tree of a valid configuration; plain are its queues without their overrides.
// Paths in occupied that are not its leaves become Removed leaves.
func New(reg *resource.Registry, config model.Config, plain []model.Queue, occupied []model.QueuePath) *Tree {
	t := &Tree{
		reg: reg, policy: config.Policy, demandEpoch: 1, noGPU: Model(reg.Index(resource.DominantOf(resource.NoGPU))),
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
	model.WalkQueues(plain, func(path model.QueuePath, spec *model.Queue) {
		q := t.byPath[path]
		q.raised = !q.Promised.Within(reg.Parts(spec.Guarantees()))
	})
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

func (t *Tree) add(parent *Queue, path model.QueuePath, own model.QueueSettings, promised resource.List) *Queue {
	q := &Queue{
		tree: t, Path: path, Parent: parent, Depth: parent.Depth + 1,
		Settings: own.Inherit(parent.Settings),
		Weight:   model.Value(own.Weight, model.One), Tier: model.Value(own.Tier, 0),
		Max: t.reg.Parts(own.Max), lend: t.reg.Parts(own.Lend),
		guarantors: parent.guarantors,
	}
	q.Promised = t.reg.Parts(promised)
	if slices.ContainsFunc(q.Promised, func(p resource.Part) bool { return p.Amount > 0 }) {
		q.guarantors = append([]*Queue{q}, parent.guarantors...)
	}
	_, q.anyModel = promised[resource.GPU]
	for _, p := range q.Promised {
		if _, ok := t.reg.Name(p.Index).Model(); ok {
			q.byModel = append(q.byModel, p.Index)
		}
	}
	q.set(q.Promised)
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
	owners, top := 0, slices.MinFunc(parent.Children, CompareTiers)
	for _, q := range parent.Children {
		if q.HasGuarantee() {
			owners++
		}
	}
	rivals := len(parent.Children) > 1
	for _, q := range parent.Children {
		q.Safe, q.Contested, q.Outranked = parent.Safe, parent.Contested, CompareTiers(top, q) < 0
		if (rivals && t.policy.Rebalance == model.RebalanceAlways) || q.Outranked || owners > 1 || (owners == 1 && !q.HasGuarantee()) {
			q.Safe = q.Depth
		}
		if q.Safe == q.Depth || (rivals && t.policy.Rebalance != model.RebalanceNever) {
			q.Contested = q.Depth
		}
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

func (q *Queue) markChanged() {
	q.rank.known = false
	if !q.isChanged {
		q.isChanged = true
		q.tree.changed = append(q.tree.changed, q)
	}
}

// Touch has Commit hand over leaf q and the queues above it.
func (q *Queue) Touch() {
	for ; q != nil; q = q.Parent {
		q.markChanged()
	}
}
