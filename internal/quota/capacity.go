package quota

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/resource"
)

// Capacity is what the cluster has.
type Capacity struct {
	// Counted is what is alive. Live is the same, but Unbounded for a resource that is not counted everywhere.
	Counted, Live resource.Vector
	// Promisable is what the guarantees must fit in: Live, and what was lost too recently to give up on.
	Promisable resource.Vector
	Models     []GPUModel
}

// GPUModel is one model of card.
type GPUModel struct {
	Model Model
	// Names are the resources that its cards count as in quotas, besides gpu.
	Names []resource.Index
}

// SetCapacity tells the tree what the cluster has. Call Shrink next.
func (t *Tree) SetCapacity(c Capacity) {
	counted := slices.Clone(c.Counted)
	t.live, t.promisable, t.models = slices.Clone(c.Live), slices.Clone(c.Promisable), c.Models
	for _, pool := range t.Root.Max {
		t.live.Set(pool.Index, pool.Amount)
		t.promisable.Set(pool.Index, pool.Amount)
		counted.Set(pool.Index, pool.Amount)
	}
	// All of a rare model is not a dominant share of the cluster.
	t.capacity = slices.DeleteFunc(counted.Demand(), func(p resource.Part) bool {
		_, isModel := t.reg.Name(p.Index).Model()
		return isModel
	})
	t.demandEpoch++
	t.shrunkAt = 0
}

// Shortfall returns what the guarantees add up to and what is alive, for the resources that fall short.
func (t *Tree) Shortfall() (promised, alive resource.Demand) {
	for _, p := range t.guaranteed {
		if have := t.live.At(p.Index); have < p.Amount {
			promised, alive = append(promised, p), append(alive, resource.Part{Index: p.Index, Amount: have})
		}
	}
	return promised, alive
}

// Shrink fits the guarantees to the capacity. While that falls short, they follow demand.
func (t *Tree) Shrink() {
	short := slices.ContainsFunc(t.guaranteed, func(p resource.Part) bool { return t.promisable.At(p.Index) < p.Amount })
	if t.shrunkAt == t.demandEpoch || (t.shrunkAt != 0 && !short) {
		return
	}
	t.shrunkAt = t.demandEpoch
	t.divide(t.Root, t.promisable.At, nil)
	for _, q := range slices.Backward(t.Queues[1:]) {
		if q.isChanged {
			q.settle()
		}
	}
}

// divide gives the queues beneath parent their guarantees, out of room. outside is what all other queues are guaranteed.
func (t *Tree) divide(parent *Queue, room func(resource.Index) resource.Amount, outside resource.Demand) {
	var sum resource.Demand
	allowed := make([]resource.Demand, len(parent.Children))
	for i, q := range parent.Children {
		allowed[i], sum = slices.Clone(q.Promised), sum.Plus(q.Promised, 1)
	}
	for _, p := range sum {
		if excess := p.Amount - room(p.Index); excess > 0 {
			t.cut(parent.Children, allowed, p.Index, excess)
		}
	}
	sum = nil
	if parent == t.Root {
		t.guaranteedGPUs = 0
	}
	for i, q := range parent.Children {
		if !slices.Equal(q.Guarantee, allowed[i]) {
			q.markChanged()
		}
		before := q.gpus
		if q.set(allowed[i]); parent == t.Root {
			t.guaranteedGPUs += q.gpus
		}
		for i := len(q.members) - 1; i >= 0 && q.gpus < before; i = min(i, len(q.members)) - 1 {
			if h := q.members[i]; !q.within(nil, h.Demand) { // Its parts of CPU and memory were within the GPUs.
				t.setCover(h, 0)
			}
		}
		sum = sum.Plus(q.Guarantee, 1)
	}
	parent.kept = nil
	for _, q := range parent.Children {
		others := slices.Clone(outside.Plus(sum, 1))
		for i := range others {
			others[i].Amount -= q.Guarantee.At(others[i].Index)
		}
		if bounds := t.boundsOf(q, others); !slices.Equal(bounds, q.bounds) {
			q.bounds = bounds
			q.markChanged()
		}
		q.floor = nil
		for _, p := range q.lend {
			if floor := q.Guarantee.At(p.Index) - p.Amount; floor > 0 {
				q.floor = append(q.floor, resource.Part{Index: p.Index, Amount: floor})
			}
		}
		t.divide(q, q.Guarantee.At, others)
		for _, p := range q.Guarantee {
			parent.kept.Set(p.Index, parent.kept.At(p.Index)+q.unlent(p.Index))
		}
	}
}

// A portion is the idle or the busy part of one guarantee.
type portion struct {
	queue     *Queue
	guarantee *resource.Amount
	amount    resource.Amount
	// stage is 0 if it is idle and 1 if it is busy, and 2 more if an override has raised it.
	stage int
}

func compareStages(a, b portion) int {
	if a.stage != b.stage || a.stage%2 == 0 {
		return a.stage - b.stage
	}
	return CompareTiers(b.queue, a.queue)
}

// cut takes excess of one resource from the guarantees of some siblings: first what is idle, then tier by tier
// from the lowest, and in proportion among equals. Those that an override has raised come last.
func (t *Tree) cut(siblings []*Queue, guarantees []resource.Demand, i resource.Index, excess resource.Amount) {
	demanded := i
	if _, isModel := t.reg.Name(i).Model(); isModel {
		demanded = resource.GPUIndex // A job that takes any model wants this one too.
	}
	var portions []portion
	for k, q := range siblings {
		if at := slices.IndexFunc(guarantees[k], func(p resource.Part) bool { return p.Index == i }); at >= 0 {
			g, stage := &guarantees[k][at].Amount, 0
			if q.raised {
				stage = 2
			}
			busy := min(*g, q.demand.At(demanded))
			portions = append(portions, portion{q, g, *g - busy, stage}, portion{q, g, busy, stage + 1})
		}
	}
	slices.SortStableFunc(portions, compareStages)
	for len(portions) > 0 && excess > 0 {
		n, sum := 0, resource.Amount(0)
		for ; n < len(portions) && compareStages(portions[0], portions[n]) == 0; n++ {
			sum += portions[n].amount
		}
		for _, p := range portions[:n] {
			*p.guarantee -= p.amount - resource.MulDiv(p.amount, max(sum-excess, 0), cmp.Or(sum, 1))
		}
		portions, excess = portions[n:], excess-sum
	}
}
