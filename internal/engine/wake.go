package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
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
	if hasMovable := e.movable > 0; hasMovable != e.hadMovable {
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
	if !unreserved && len(reservations) == 0 {
		return
	}
	k.watchers.each(func(c *class) {
		usable := func(r *reservation) bool { return !r.Firm && e.mayUse(c.jobs[0], limit, r) }
		if unreserved || slices.ContainsFunc(reservations, usable) {
			e.offer(c, n)
		}
	})
}

// offer counts the workers of a parked class that a node might hold, and wakes the class
// if they make up what it was short.
func (e *Engine) offer(c *class, n *placement.Node) {
	if c.asleep == 0 {
		return
	}
	each := c.kind.demand.At(resource.GPUIndex) / resource.Amount(c.kind.workers())
	if c.limited || each == 0 || len(c.kind.groups) > 1 {
		e.wake(c)
		return
	}
	more := int(e.gpusWithinReach(c, n)/each) - c.counted[n]
	if more <= 0 || !e.anyRoom(&c.kind.ask, []*placement.Node{n}, 0) {
		return
	}
	if c.short -= more; c.short <= 0 {
		e.wake(c)
	} else if c.counted != nil {
		c.counted[n] += more
	}
}

// gpusWithinReach is at least the GPUs of a node that a class could have if all that it might evict there left.
func (e *Engine) gpusWithinReach(c *class, n *placement.Node) resource.Amount {
	taker, h := c.jobs[0], e.host(n)
	var kept resource.Amount
	for _, w := range h.workers {
		j := w.job
		mayGo := j.lentBy(taker) || (j.leaf == c.leaf && j.priority() < c.priority) || (j.leaf != c.leaf && (c.crosses || c.hopes) && j.filed.borrowing)
		if w.stays() && !(j.filed.preemptible && mayGo && (c.crosses || j.maturesAt() <= e.now || c.leaf.Rebalances)) {
			kept += w.charge.At(resource.GPUIndex)
		}
	}
	for _, r := range h.reservations {
		if c.crosses || r.book == placement.Lent || (!r.Firm && e.mayUse(taker, c.kind.limit, r)) {
			continue
		}
		var held resource.Amount
		for _, hold := range r.holds {
			if hold.alloc.Node == n {
				held += hold.alloc.Charge().At(resource.GPUIndex)
			}
		}
		kept = max(kept, held) // A hold may lie on the very cards that are kept anyway.
	}
	return resource.Amount(len(n.Spec().Cards))*resource.Whole - kept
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
