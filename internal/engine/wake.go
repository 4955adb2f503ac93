package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// A parked class is woken by what it lacks:
//
//   - room or victims: by a change on a node where one of its workers could then fit, once
//     there have been as many such changes as it was workers short;
//   - a limit: by a change beneath the queue, or in the account, that has the limit;
//   - anything else, such as a fair share or a stand-in: by any change, as far as credit allows.
//
// Credit is counted in steps of about one look at a node, and earned by time, so that a large cluster
// spends a small and fixed part of its time on the last sort. A small one never runs out.
const (
	mostCredit      = 200_000
	creditPerSecond = 1_000
)

// sleep is why a class was parked.
type sleep struct {
	asleep lanes
	lack
	// hints are nodes that have gained since; roused says that they may be enough.
	hints  []*placement.Node
	roused bool
	// until is when the limit that it met ends by itself, if it does.
	until model.Time
	// ticket is its place among the stuck, and cost the steps of its last try.
	ticket uint64
	cost   int
}

// lack is what a bid that failed would need.
type lack struct {
	// short is at most how many more workers would have to fit.
	short int
	// counted is how many fitted on each node, where that is known.
	counted map[*placement.Node]int
	// limited says that a max stood in its way, and crosses that it may evict in other leaves.
	limited, crosses bool
	// hopes says that evicting lesser jobs of its own leaf might bring it within its guarantee,
	// and lesser is what those hold that it could use.
	hopes  bool
	lesser resource.Demand
	// anything says that any change may help it.
	anything bool
}

type stuckClass struct {
	class           *class
	ticket, version uint64
}

// watchers is a list of parked classes, from which those that have woken are dropped as it is read.
type watchers struct {
	classes []*class
	listed  map[*class]bool
}

func (w *watchers) add(c *class) {
	if w.listed == nil {
		w.listed = map[*class]bool{}
	}
	if !w.listed[c] {
		w.listed[c] = true
		w.classes = append(w.classes, c)
	}
}

func (w *watchers) each(visit func(c *class)) {
	w.classes = slices.DeleteFunc(w.classes, func(c *class) bool {
		if c.asleep != 0 {
			visit(c)
		}
		if c.asleep == 0 {
			delete(w.listed, c)
		}
		return c.asleep == 0
	})
}

// park puts a class to sleep in some lanes, until what its bid lacked may have changed.
func (e *Engine) park(c *class, in lanes, lack lack) {
	c.asleep |= in
	c.lack = lack
	c.leaf.touch()
	if len(c.kind.watchers.classes) == 0 && !slices.Contains(e.kinds.watched, c.kind) {
		e.kinds.watched = append(e.kinds.watched, c.kind)
	}
	c.kind.watchers.add(c)
	if lack.crosses {
		e.crossing.add(c)
	}
	c.kind.capped = c.kind.capped || len(c.leaf.capped) > 0
	if lack.limited {
		for _, q := range c.leaf.capped {
			q.watchers.add(c)
		}
	}
	if lack.anything || lack.crosses || c.kind.hasRules() || e.options.Exhaustive {
		e.stick(c)
	}
}

// stick has a class woken by any change.
func (e *Engine) stick(c *class) {
	if c.ticket == 0 {
		e.ticket++
		c.ticket = e.ticket
		e.stuck = append(e.stuck, stuckClass{c, c.ticket, e.version})
	}
}

// shelve puts a class to sleep for a cause that has nothing to do with nodes.
func (e *Engine) shelve(c *class, in lanes) {
	c.asleep |= in
	c.leaf.touch()
	e.stick(c)
}

func (e *Engine) wake(c *class) {
	c.sleep = sleep{}
	c.leaf.touch()
}

func (e *Engine) wakeAll(classes []*class) {
	for _, c := range classes {
		e.wake(c)
	}
}

// wakeBlocked wakes the classes that a limit kept from free room.
func (e *Engine) wakeBlocked(classes []*class) {
	for _, c := range classes {
		if c.asleep&(1<<laneFit) != 0 {
			e.wake(c)
		}
	}
}

// wakeParked wakes every class that the changes since the last call may have helped.
func (e *Engine) wakeParked() {
	for _, n := range e.shifted {
		e.host(n).isShifted = false
		e.wakeFor(n)
	}
	e.shifted = e.shifted[:0]
	e.wakeStuck()
	// Any job may ask for a move, once there is something to move.
	if hasMovable := len(e.movable) > 0; hasMovable != e.hadMovable {
		e.hadMovable = hasMovable
		e.wakeEverything()
	}
}

func (e *Engine) wakeEverything() {
	for _, q := range e.queues {
		e.wakeAll(q.classes)
	}
}

// shift notes that a node may have gained room or victims.
func (e *Engine) shift(n *placement.Node) {
	if h := e.host(n); !h.isShifted {
		h.isShifted = true
		e.shifted = append(e.shifted, n)
	}
	e.stir(n)
}

func (e *Engine) shiftAll(workers []*worker) {
	for _, w := range workers {
		e.shift(w.alloc.Node)
	}
}

func (e *Engine) wakeFor(n *placement.Node) {
	h, nodes := e.host(n), []*placement.Node{n}
	e.kinds.watched = slices.DeleteFunc(e.kinds.watched, func(k *kind) bool {
		if e.anyRoom(&k.ask, nodes, planned) {
			e.offerRoom(k, n)
		}
		return len(k.watchers.classes) == 0
	})
	e.crossing.each(func(c *class) { e.offer(c, n) })
	for i, w := range h.workers {
		j := w.job
		if !j.filed.preemptible || (i > 0 && h.workers[i-1].job == j) {
			continue
		}
		for _, c := range j.leaf.classes {
			if c.asleep != 0 && c.priority > j.priority() {
				e.offer(c, n)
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

// usageChanged tells those that wait on the limits and the guarantee above a leaf.
func (e *Engine) usageChanged(leaf *queue) {
	e.changed()
	for _, c := range leaf.classes {
		if c.lesser != nil && leaf.coversWithout(c.lesser, c.kind.demand) {
			e.wake(c)
		}
	}
	for _, q := range leaf.capped {
		e.claimsDue = true
		for _, r := range q.reservations {
			e.markDue(r)
		}
		q.watchers.each(e.wake)
	}
}

// coversWithout reports whether a leaf's nearest guarantee would have room for a demand if less were in use.
func (q *queue) coversWithout(less, demand resource.Demand) bool {
	q.Try(less, -1)
	defer q.Try(less, 1)
	return q.Guarantor().Covers(demand)
}

func (e *Engine) earn(elapsed model.Duration) {
	e.credit = min(e.credit+int(min(elapsed, model.Hour)*creditPerSecond/model.Second), mostCredit)
}

// wakeStuck wakes the stuck classes that were parked before the last change, and pays for their next try.
func (e *Engine) wakeStuck() {
	for ; len(e.stuck) > 0; e.stuck = e.stuck[1:] {
		first := e.stuck[0]
		if first.ticket != first.class.ticket {
			continue
		}
		if first.version == e.version || (e.credit <= 0 && !e.options.Exhaustive) {
			break
		}
		e.credit -= first.class.cost
		e.wake(first.class)
	}
}

// retryAt returns when there will be credit for the stuck classes that are owed a try.
func (e *Engine) retryAt() model.Time {
	if len(e.stuck) == 0 || e.stuck[0].version == e.version {
		return model.Never
	}
	return e.now.Add(model.Duration(1-min(e.credit, 0)/creditPerSecond) * model.Second)
}
