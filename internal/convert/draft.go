package convert

import (
	"fmt"
	"maps"
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// maxQueues is the most queues that an import makes.
const maxQueues = 100_000

// draft is a configuration in the making.
type draft struct {
	remarks
	// scheduler is the name of the one that it comes from.
	scheduler string
	policy    policy
	// why holds a comment for some keys of the policy.
	why      map[string]string
	top      queue
	profiles []model.Profile
	nodes    []*node
	events   []nodeEvent
}

// policy is the part of model.Policy that imports set. What is left out keeps its default.
type policy struct {
	MinRuntime *model.Duration `json:"minRuntime,omitempty"`
	Grace      *model.Duration `json:"grace,omitempty"`
	Rebalance  model.Rebalance `json:"rebalance,omitempty"`
	HalfLife   *model.Duration `json:"halfLife,omitempty"`
	Aging      *model.Aging    `json:"aging,omitempty"`
	Topology   []string        `json:"topology,omitempty"`
}

// queue is a queue under its old name. Its Queues stay empty, in favour of children.
type queue struct {
	model.Queue
	children []*queue
	at       config.Position
	// why holds a comment for some keys.
	why map[string]string
}

// node is an entry of a configuration's nodes.
type node struct {
	Name     string `json:"name"`
	GPU      int    `json:"gpu,omitempty"`
	GPUModel string `json:"gpuModel,omitempty"`
	// CardMemory is each card's.
	CardMemory config.Quantity `json:"cardMemory,omitempty"`
	config.Amounts
	Reserved resource.List     `json:"reserved,omitempty"`
	Cards    []cards           `json:"cards,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// capacity is what its jobs can have of GPUs, CPUs and memory.
	capacity resource.List
}

// cards are those of a node that are not of its first model.
type cards struct {
	GPUs     []int  `json:"gpus"`
	GPUModel string `json:"gpuModel"`
}

func newDraft(scheduler string) *draft { return &draft{scheduler: scheduler, why: map[string]string{}} }

func newQueue(name string, at config.Position) *queue {
	q := &queue{at: at, why: map[string]string{}}
	q.Name, q.Guarantee, q.Max, q.Lend = name, resource.List{}, resource.List{}, resource.List{}
	return q
}

func (q *queue) walk(visit func(*queue)) {
	visit(q)
	for _, child := range q.children {
		child.walk(visit)
	}
}

// neverEvict lets a queue's jobs borrow and keep what they borrowed. `preemptible: false` would forbid the borrowing.
func (q *queue) neverEvict(why string) {
	q.MinRuntime, q.why["minRuntime"] = new(model.Forever), why
}

func (q *queue) guarantees() resource.List { return q.childGuarantees().With(q.Guarantee) }

func (q *queue) childGuarantees() resource.List {
	sum := resource.List{}
	for _, child := range q.children {
		addTo(sum, child.guarantees())
	}
	return sum
}

func addTo(sum, more resource.List) {
	for n, a := range more {
		sum[n] = sum[n].Plus(a)
	}
}

// link builds the tree from each queue's parent, which is nil at the top.
func (d *draft) link(queues []*queue, parents map[*queue]*queue) {
	for _, q := range queues {
		depth := 0
		for above := q; above != nil && depth <= model.MaxQueueDepth; above = parents[above] {
			depth++
		}
		switch parent := parents[q]; {
		case depth > model.MaxQueueDepth:
			d.fail(q.at, "the parents of %q form a circle, or nest more than %d deep; mend them", q.Name, model.MaxQueueDepth)
		case parent == nil:
			d.top.children = append(d.top.children, q)
		default:
			parent.children = append(parent.children, q)
		}
	}
}

// finish writes the configuration of another scheduler, so that Allot behaves like it.
func (d *draft) finish() (*Result, error) {
	d.pinDefaults()
	return d.finishAsItIs()
}

// finishAsItIs makes the tree one that Allot accepts, and writes it.
func (d *draft) finishAsItIs() (*Result, error) {
	count := 0
	if d.top.walk(func(*queue) { count++ }); count > maxQueues {
		d.fail(config.Position{}, "there are more than %d queues; import a part of them", maxQueues)
	}
	if len(d.faults) > 0 {
		return d.result(nil)
	}
	d.roundSizes() // It may lift children above their parent, which tidy mends.
	d.tidy(&d.top, resource.List{})
	text, err := d.write()
	if d.failed(err) {
		return d.result(nil)
	}
	for _, warning := range d.readBack(text) {
		d.warn(config.Position{}, "%s", warning.Message)
	}
	return d.result(text)
}

func (d *draft) roundSizes() {
	d.top.walk(func(q *queue) { roundUpAll(q.Guarantee, q.Max, q.Lend, q.DefaultRequests) })
	for _, p := range d.profiles {
		roundUpAll(p.PerGPU)
	}
	for _, n := range d.nodes {
		roundUpAll(n.Resources, n.Reserved)
	}
}

// tidy goes through the children of a queue, under the maxima that stand above them.
func (d *draft) tidy(parent *queue, ceiling resource.List) {
	tiered := slices.ContainsFunc(parent.children, func(q *queue) bool {
		return model.Value(q.Tier, 0) != model.Value(parent.children[0].Tier, 0)
	})
	d.rename(parent.children)
	for _, q := range parent.children {
		if !tiered {
			q.Tier = nil
		}
		if weight := model.Value(q.Weight, model.One); weight == model.One {
			q.Weight = nil
		} else if weight > model.MaxWeight {
			d.warn(q.at, "queue %q: its weight of %s is lowered to %s, the most there is", q.Name, weight, model.MaxWeight)
			q.Weight = new(model.MaxWeight)
		}
		if q.DefaultTimeLimit != nil && q.MaxTimeLimit != nil {
			q.DefaultTimeLimit = new(min(*q.DefaultTimeLimit, *q.MaxTimeLimit))
		}
		for n, most := range q.Max {
			if above, ok := ceiling[n]; ok {
				q.Max[n] = min(most, above) // The parent's bound it anyway.
			}
		}
		limits := ceiling.With(q.Max)
		d.fitGuarantees(q, limits)
		d.tidy(q, limits)
		guaranteed := q.guarantees()
		maps.DeleteFunc(q.Lend, func(n resource.Name, a resource.Amount) bool { return a >= guaranteed[n] })
	}
}

// rename gives siblings names that Allot accepts. Those that have one keep it.
func (d *draft) rename(siblings []*queue) {
	owners := map[string]*queue{}
	for _, q := range slices.Backward(siblings) {
		owners[q.Name] = q
	}
	for _, q := range siblings {
		name := config.QueueName(q.Name)
		for i := 2; owners[name] != nil && owners[name] != q; i++ {
			name = fmt.Sprintf("%s-%d", config.QueueName(q.Name), i)
		}
		if name != q.Name {
			d.warn(q.at, "queue %q is renamed %q: a name has only letters, digits, - and _, and differs from its siblings'", q.Name, name)
		}
		q.Name, owners[name] = name, q
	}
}

// fitGuarantees lowers promises that other schedulers let stand although they cannot be kept.
func (d *draft) fitGuarantees(q *queue, limits resource.List) {
	own, children := q.guarantees(), q.childGuarantees()
	for _, n := range own.Names() {
		most, limited := limits[n]
		if _, isModel := n.Model(); isModel && !limited {
			most, limited = limits[resource.GPU]
		}
		if limited && own[n] > most {
			d.warn(q.at, "queue %q: its guarantee of %s is lowered to its limit of %s", q.Name, resource.Describe(n, own[n]), resource.Round(n, most))
			own[n], q.Guarantee[n] = most, most
		}
		if children[n] <= own[n] {
			continue
		}
		d.warn(q.at, "queue %q: its children are promised %s, above its own %s, so their guarantees are lowered in proportion",
			q.Name, resource.Describe(n, children[n]), resource.Round(n, own[n]))
		for _, child := range q.children {
			if promised, ok := child.guarantees()[n]; ok {
				child.Guarantee[n] = roundDown(n, resource.MulDiv(promised, own[n], children[n]))
			}
		}
	}
}
