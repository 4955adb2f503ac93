package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

func (e *Engine) wakeFor(n *placement.Node) {
	h, nodes := e.host(n), []*placement.Node{n}
	e.kinds.watched = slices.DeleteFunc(e.kinds.watched, func(k *kind) bool {
		if e.anyRoom(&k.ask, nodes, planned) {
			e.offerRoom(k, n)
		}
		return len(k.watchers.classes) == 0
	})
	e.crossing.each(func(c *class) { e.offer(c, n) })
	for _, r := range h.reservations {
		for _, c := range r.job.leaf.classes {
			if c.asleep != 0 && !r.Firm && (c.passes || c.judgedAt != c.leaf.reserved+1) && e.anyRoom(&c.kind.ask, nodes, planned) && e.mayUse(c.jobs[0], model.Forever, r) {
				e.offer(c, n)
			}
		}
	}
	for i, w := range h.workers {
		j := w.job
		if !j.filed.preemptible || (i > 0 && h.workers[i-1].job == j) {
			continue
		}
		for _, c := range j.leaf.classes {
			switch {
			case c.asleep == 0 || c.priority <= j.priority():
			case c.kind.watchers.listed[c]:
				e.offer(c, n)
			default: // It had nobody to evict when it was parked, and must now watch for room too.
				e.wake(c)
			}
		}
		for _, id := range j.LentBy {
			if holder := e.jobs[id]; holder != nil && holder.reservation != nil {
				for _, c := range holder.filed.classes {
					e.offer(c, n)
				}
			}
		}
	}
}

// offerRoom tells the parked classes of a kind about a node with room for one of its workers, now or soon.
func (e *Engine) offerRoom(k *kind, n *placement.Node) {
	nodes, limit := []*placement.Node{n}, k.limit
	unreserved := e.anyRoom(&k.ask, nodes, planned|placement.Held)
	// What a lone worker of any class could use now is laneFit's to find, which asks only as many as it takes.
	if k.workers() == 1 && e.anyRoom(&k.ask, nodes, loose) {
		limit, unreserved = model.Forever, unreserved && !e.anyRoom(&k.ask, nodes, loose|placement.Held)
	}
	reservations := e.host(n).reservations
	if !unreserved && len(reservations) == 0 && !k.capped {
		return
	}
	k.watchers.each(func(c *class) {
		usable := func(r *reservation) bool { return !r.Firm && e.mayUse(c.jobs[0], limit, r) }
		// One that a limit blocks is not in laneFit, and with room on a node it may evict to get under the limit.
		if unreserved || (c.mayEvict() && e.blocked(c.jobs[0], k.demand, quota.Held|quota.Lent|quota.Present)) || slices.ContainsFunc(reservations, usable) {
			e.offer(c, n)
		}
	})
}

// watchesRoom reports whether room on any node may help a parked class. A lone worker with nobody to evict
// needs only what laneFit finds, or what its own leaf has reserved; and a deep backlog is mostly such classes.
func (c *class) watchesRoom() bool {
	return c.mayEvict() || c.kind.workers() > 1 || len(c.leaf.capped) > 0
}

func (c *class) mayEvict() bool {
	return c.crosses || c.alone != nil || c.leaf.runsBelow(c.priority)
}

// offer tells a parked class of a node that might hold more of its workers, and rouses the class
// if such nodes make up what it was short.
func (e *Engine) offer(c *class, n *placement.Node) {
	switch {
	case c.asleep == 0:
	case c.limited || len(c.kind.groups) > 1:
		e.wake(c)
	case e.gain(c, n) > 0:
		if !slices.Contains(c.hints, n) {
			c.hints = append(c.hints, n)
		}
		if !c.roused && e.hintsSuffice(c) {
			c.roused = true
			c.leaf.touch()
		}
	}
}

// gain returns how many more workers of a parked class would fit on a node than did when it was tried,
// if all that it might evict there left.
func (e *Engine) gain(c *class, n *placement.Node) int {
	taker, h, part := c.jobs[0], e.host(n), c.kind.request.Parts[0]
	var buffer [16]*placement.Alloc
	away, gpus := buffer[:0], resource.Amount(len(n.Spec().Cards))*resource.Whole
	if e.cluster.Room(n, part.Shape, 0, 1) == 0 {
		return 0
	}
	depth := 0
	switch {
	case c.leaf.Rebalances && c.crosses, c.hopes && e.mayHope(c, n):
		depth = c.leaf.Depth
	case c.crosses:
		depth = c.leaf.Owed(c.kind.demand)
	}
	for _, w := range h.workers {
		j := w.job
		mayGo := (yields(j, taker, false) || j.lentBy(taker) || j.exposedTo(c.leaf, depth)) && j.doomed == 0 && (c.crosses || c.leaf.Rebalances || j.maturesAt() <= e.now)
		if w.stays() && mayGo {
			away = append(away, w.alloc)
		} else if w.stays() {
			gpus -= w.charge.At(resource.GPUIndex)
		}
	}
	if gpus*resource.Amount(part.Count) < c.kind.demand.At(resource.GPUIndex) {
		return 0
	}
	for _, r := range h.reservations {
		if !r.Firm && (c.crosses || e.mayUse(taker, c.kind.limit, r)) {
			for _, held := range r.holds {
				if held.alloc.Node == n {
					away = append(away, held.alloc)
				}
			}
		}
	}
	for _, a := range away {
		defer e.cluster.Book(a, a.Books())
		e.cluster.Book(a, 0)
	}
	return e.cluster.Room(n, part.Shape, planned|placement.Held, part.Count) - c.counted[n]
}

// mayHope reports whether a class could end within its guarantee by evicting its leaf's lesser jobs on a node,
// and for a gang on others too. It remembers the most that these hold, so that less use in the leaf wakes the class.
func (e *Engine) mayHope(c *class, n *placement.Node) bool {
	c.addHope(e.lesserOn(n, c.jobs[0]), c.kind.workers())
	return c.lesser != nil && c.leaf.coversWithout(c.lesser, c.kind.demand)
}

// lesserOn returns all that is held by the jobs on a node that are of a taker's leaf and of lower priority.
func (e *Engine) lesserOn(n *placement.Node, taker *job) (held resource.Demand) {
	var last *job
	for _, w := range e.host(n).workers {
		if j := w.job; j != last && j.leaf == taker.leaf && j.priority() < taker.priority() && j.filed.preemptible {
			held, last = held.Plus(j.filed.holds, 1), j
		}
	}
	return held
}

// addHope adds what lesser jobs hold on one more node. A lone worker can use only one node's.
func (l *lack) addHope(held resource.Demand, workers int) {
	if workers > 1 {
		l.lesser = l.lesser.Plus(held, 1)
		return
	}
	for _, p := range held {
		if more := p.Amount - l.lesser.At(p.Index); more > 0 {
			l.lesser = l.lesser.Plus(resource.Demand{{Index: p.Index, Amount: more}}, 1)
		}
	}
}

// hintsSuffice reports whether the nodes that a class was told of, as they are now, make up what it was short.
func (e *Engine) hintsSuffice(c *class) bool {
	total := 0
	c.hints = slices.DeleteFunc(c.hints, func(n *placement.Node) bool {
		gain := e.gain(c, n)
		total += max(gain, 0)
		return gain <= 0
	})
	return total >= max(c.short, 1)
}

// confirmRoused wakes a roused class whose turn has come, unless those before it have taken the room.
func (e *Engine) confirmRoused(c *class) {
	c.roused = false
	if c.leaf.touch(); e.hintsSuffice(c) {
		e.wake(c)
	}
}

// coversWithout reports whether a leaf's nearest guarantee would have room for a demand if less were in use.
func (q *queue) coversWithout(less, demand resource.Demand) bool {
	q.Try(less, -1)
	defer q.Try(less, 1)
	return q.Guarantor().Covers(demand)
}
