package quota

import (
	"slices"
	"sort"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// fairness is a queue's demand and its fair share, which is worked out only when asked for.
// It is what a queue can expect, for people to read: no decision rests on it.
type fairness struct {
	demand resource.Vector // of all jobs beneath
	wanted resource.Vector // the same, with each child's cut to its max
	fair   resource.Vector
	// contested are the resources of which the children want more than there is for them.
	contested []resource.Index
	splitAt   uint64
	splitTime model.Time
}

// Want adds times×d to the demand of leaf q.
func (q *Queue) Want(d resource.Demand, times int) {
	q.tree.demandEpoch++
	for _, p := range d {
		change := p.Amount * resource.Amount(times)
		for at, rising := q, change; at != nil; at = at.Parent {
			before := at.Wanted(p.Index)
			at.demand.Set(p.Index, at.demand.At(p.Index)+change)
			at.wanted.Set(p.Index, at.wanted.At(p.Index)+rising)
			rising = at.Wanted(p.Index) - before
		}
	}
}

// Wanted returns the demand beneath q for one resource, as far as maxima allow it.
func (q *Queue) Wanted(i resource.Index) resource.Amount {
	if limit, ok := find(q.Max, i); ok {
		return min(limit, q.wanted.At(i))
	}
	return q.wanted.At(i)
}

// Demand returns what the running and waiting jobs beneath q ask for.
func (q *Queue) Demand() resource.Demand { return q.demand.Demand() }

// FairShare returns q's fair share.
func (q *Queue) FairShare() resource.Demand {
	q.Parent.split()
	return q.fair.Demand()
}

// claimant is a child's demand beyond its guarantee, while the surplus is split.
type claimant struct {
	queue          *Queue
	rest           resource.Vector
	dominant, past fraction
}

// split divides q's fair share among its children: guarantees first, then by tier, then by weighted DRF.
func (q *Queue) split() {
	t := q.tree
	if q.splitAt == t.demandEpoch && (q.splitTime == t.now || !t.Remembers()) {
		return
	}
	q.splitAt, q.splitTime = t.demandEpoch, t.now
	left := q.toSplit()
	claimants := make([]claimant, 0, len(q.Children))
	for _, child := range q.Children {
		child.fair = child.fair[:0]
		c := claimant{queue: child, past: fractionOf(child.pastOf(t, AllModels)/resource.Fine, max(t.capacity.At(resource.GPUIndex), resource.Whole))}
		for _, p := range t.capacity {
			base := min(child.guaranteedPart(p.Index), left[p.Index])
			child.fair.Set(p.Index, base)
			left[p.Index] -= min(max(base, child.floor.At(p.Index)), left[p.Index])
			c.rest.Set(p.Index, child.Wanted(p.Index)-base)
		}
		// A demand of many clusters is scaled down, or its saturated share would make a deep backlog count.
		for c.dominant = t.dominant(c.rest); c.dominant == largestFraction; c.dominant = t.dominant(c.rest) {
			for i := range c.rest {
				c.rest[i] = (c.rest[i] + 1) / 2
			}
		}
		if c.dominant > 0 {
			claimants = append(claimants, c)
		}
	}
	slices.SortStableFunc(claimants, func(a, b claimant) int { return CompareTiers(a.queue, b.queue) })
	for len(claimants) > 0 {
		n := sort.Search(len(claimants), func(i int) bool { return CompareTiers(claimants[0].queue, claimants[i].queue) != 0 })
		t.fill(slices.Clone(claimants[:n]), left)
		claimants = claimants[n:]
	}
}

// toSplit returns what q's children share, and notes which of it they contest.
func (q *Queue) toSplit() resource.Vector {
	if q.Parent != nil {
		q.Parent.split()
	}
	var room resource.Vector
	q.contested = q.contested[:0]
	for _, c := range q.tree.capacity {
		amount := c.Amount
		if q.Parent != nil && slices.Contains(q.Parent.contested, c.Index) {
			amount = q.fair.At(c.Index)
		}
		if limit, ok := find(q.Max, c.Index); ok {
			amount = min(amount, limit)
		}
		room.Set(c.Index, amount)
		taken := q.wanted.At(c.Index)
		for _, child := range q.Children {
			taken += max(child.floor.At(c.Index)-child.Wanted(c.Index), 0)
		}
		if taken > amount {
			q.contested = append(q.contested, c.Index)
		}
	}
	return room
}

// guaranteedPart returns how much of its demand for one resource q's guarantee meets.
// A resource that the guarantee does not name goes along with the GPUs that it does.
func (q *Queue) guaranteedPart(i resource.Index) resource.Amount {
	wants := q.Wanted(i)
	if g, named := find(q.Guarantee, i); named {
		return min(g, wants)
	}
	gpus, all := q.gpus, q.Wanted(resource.GPUIndex)
	if all == 0 {
		return 0
	}
	return resource.MulDiv(wants, min(gpus, all), all)
}

// gets returns the claimant's part of one resource when the water stands at level.
func (c claimant) gets(i resource.Index, level fraction) resource.Amount {
	height := fraction(resource.MulDiv(resource.Amount(level), resource.Amount(max(c.queue.Weight, 1)), 1))
	height -= min(height, c.past)
	return resource.MulDiv(c.rest.At(i), resource.Amount(min(height, c.dominant)), resource.Amount(c.dominant))
}

// fill raises all claimants together until a resource runs out, stops those that need it, and goes on.
func (t *Tree) fill(claimants []claimant, left resource.Vector) {
	const top = 64 * wholeCluster
	short := func(i resource.Index, level fraction) bool {
		var sum resource.Amount
		for _, c := range claimants {
			sum = sum.Plus(c.gets(i, level))
		}
		return sum > left[i]
	}
	for len(claimants) > 0 {
		level := fraction(sort.Search(int(top), func(level int) bool {
			return slices.ContainsFunc(t.capacity, func(p resource.Part) bool { return short(p.Index, fraction(level+1)) })
		}))
		exhausted := slices.DeleteFunc(slices.Clone(t.capacity), func(p resource.Part) bool { return !short(p.Index, level+1) })
		claimants = slices.DeleteFunc(claimants, func(c claimant) bool {
			if level < top && !slices.ContainsFunc(exhausted, func(p resource.Part) bool { return c.rest.At(p.Index) > 0 }) {
				return false
			}
			for _, p := range t.capacity {
				got := c.gets(p.Index, level)
				c.queue.fair[p.Index] += got
				left[p.Index] -= got
			}
			return true
		})
	}
}

// fraction is a part of the cluster, in fixed point. It is worked out through 128 bits,
// so equal ratios give equal fractions whatever the amounts.
type fraction int64

// wholeCluster is the fraction 1.
const wholeCluster fraction = 1 << 52

// largestFraction is where shares saturate: capacity may fall far below use.
const largestFraction = 16 * wholeCluster

func fractionOf(part, whole resource.Amount) fraction {
	return min(fraction(resource.MulDiv(max(part, 0), resource.Amount(wholeCluster), whole)), largestFraction)
}

// dominant returns the largest part of any resource of the cluster that used amounts to.
func (t *Tree) dominant(used resource.Vector) fraction {
	var dominant fraction
	for _, c := range t.capacity {
		dominant = max(dominant, fractionOf(used.At(c.Index), c.Amount))
	}
	return dominant
}
