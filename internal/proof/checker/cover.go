package checker

import (
	"slices"

	"allot.dev/allot/internal/resource"
)

// rounding is how far the parts of a few workers may be from the scheduler's own figure, in thousandths of a GPU.
const rounding = 32

// cover is one reading of what a guarantee covers.
type cover struct {
	// bound is what it names, and what other guarantees leave it of models, CPU and memory.
	bound amounts
	// bare bounds the parts of nodes for a job with no GPU.
	bare resource.Amount
	// wide gives a job the benefit of the doubt.
	wide bool
}

// covers reports whether ask draws on the guarantee, and stays inside it on top of used.
func (g *cover) covers(used, ask amounts) bool {
	bound := &g.bound
	if exceeds(used, ask, *bound) {
		return false
	}
	if ask[gpu] > 0 {
		// One that names no GPUs covers none, and one that names only models has no place for others.
		named := func(m int) bool { return bound[m] != unnamed || ask[m] == 0 }
		return bound[gpu] != unnamed || (bound.namesGPUs() && named(gpuA) && named(gpuB) && (g.wide || ask[gpuA]+ask[gpuB] > 0))
	}
	draws := slices.ContainsFunc([]int{cpu, memory, licence}, func(r int) bool { return bound[r] != unnamed && ask[r] > 0 })
	if g.bare == 0 { // No rule says whether a guarantee of 0 GPUs bounds the parts of nodes.
		return draws && (g.wide || !bound.namesGPUs())
	}
	inside := !slices.ContainsFunc([]int{cpuPart, memoryPart}, func(r int) bool {
		return bound[r] != unnamed && ask[r] > 0 && used[r]+ask[r] > g.bare
	})
	if g.wide {
		return draws || inside
	}
	return inside && (draws || ask.load() > 0)
}

// surelyCover reports whether ask, on top of a scene, is within the guarantee of one of these queues on any reading.
func surelyCover(queues []*queue, s scene, ask amounts) bool {
	return slices.ContainsFunc(queues, func(q *queue) bool { return q.narrow.covers(s.used(q), ask) })
}

// mayCover is surelyCover on some reading.
func mayCover(queues []*queue, s scene, ask amounts) bool {
	return slices.ContainsFunc(queues, func(q *queue) bool { return q.wide.covers(s.used(q), ask) })
}

// drawCovers reads each guarantee both ways, for a decision during which it went from before to what it is.
func (c *Checker) drawCovers() {
	_, least := c.capacity()
	most := c.promisable()
	lower := func(q *queue) (a amounts) {
		for r := range a {
			a[r] = min(q.before[r], q.guarantee[r])
		}
		return a
	}
	for _, q := range c.queues {
		var upper amounts
		for r := range upper {
			upper[r] = max(q.before[r], q.guarantee[r])
		}
		q.narrow = c.coverOf(q, lower(q), least, func(o *queue) amounts { return o.promised })
		q.wide = c.coverOf(q, upper, most, lower)
		q.wide.wide = true
		for _, part := range []*resource.Amount{&q.wide.bound[cpuPart], &q.wide.bound[memoryPart], &q.wide.bare} {
			if *part > 0 {
				*part += rounding
			}
		}
	}
}

// settleCovers reads the guarantees as a decision has left them.
func (c *Checker) settleCovers() {
	if slices.ContainsFunc(c.queues, func(q *queue) bool { return q.before != q.guarantee }) {
		for _, q := range c.queues {
			q.before = q.guarantee
		}
		c.drawCovers()
	}
}

// coverOf adds to a guarantee of GPUs the bounds of promise 11, given what is live and what the others are guaranteed.
func (c *Checker) coverOf(q *queue, own, live amounts, theirs func(*queue) amounts) cover {
	g := cover{bound: own, bare: own.gpus()}
	if g.bare == 0 {
		return g
	}
	var all resource.Amount
	for _, top := range c.queues {
		if top.parent == nil {
			all += theirs(top).gpus()
		}
	}
	for part, r := range map[int]int{cpuPart: cpu, memoryPart: memory} {
		if own[r] == unnamed {
			g.bound[part] = max(g.bare, resource.MulDiv(g.bare, live[gpu], max(all, 1)))
		}
	}
	for _, m := range models {
		var named resource.Amount
		for _, above := range q.side(nil) {
			for _, sibling := range c.siblings(above) {
				named += max(theirs(sibling)[m], 0)
			}
		}
		if named > 0 && own[gpu] != unnamed && own[m] == unnamed {
			g.bound[m] = max(live[m]-named, 0)
		}
	}
	return g
}
