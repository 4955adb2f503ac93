package engine

import (
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// firstPatience is how long a soft reservation keeps its nodes before it compares them with the others.
// The time doubles, so it leaves a job that never ends, and still outlasts any that does.
const firstPatience = 30 * model.Minute

// reserveLanes returns the grounds on which another job of a leaf may reserve. A leaf has one reservation,
// and one more for a job within its guarantee. One that has long been on loan does not count.
func (e *Engine) reserveLanes(leaf *queue) lanes {
	open := reserveLanes
	for _, r := range leaf.reservations {
		if r.open && e.staleAt(r) <= e.now {
			continue
		}
		if open &^= 1 << laneRipe; r.Guaranteed {
			return 0
		}
	}
	return open
}

// staleAt is when a reservation stops keeping others of its leaf from reserving, if it may never be met.
// The more the leaf has, the later, so their number grows only with the logarithm of the wait.
func (e *Engine) staleAt(r *reservation) model.Time {
	doublings := min(len(r.job.leaf.reservations)-1, 16)
	return r.Since.Add(min(max(e.policy.LendAfter, model.Minute), model.Day) << doublings)
}

// makeWay is asked before a job takes free room, and reports whether that room may no longer be free.
// A blocked job reserves only here, when it is about to be passed over: if it reserved for merely
// waiting, every queue with a backlog would get the next GPU in turn, whatever its weight.
func (e *Engine) makeWay(c *class, b *bid, holds []hold) bool {
	root := e.queues[0]
	if len(e.reservations) == 0 && !root.mayReserve() && len(c.leaf.capped) == 0 {
		return false
	}
	nodes := nodesOf(holds)
	for _, r := range e.reservations {
		if r.job != b.job && len(r.holds) > 0 && (e.review(r) || (b.owed == 0 && e.takeOver(r, nodes))) {
			return true
		}
	}
	passed := e.passedOver(c, nodes)
	if passed == nil {
		return false
	}
	e.reserveFor(passed)
	return true
}

func (q *queue) mayReserve() bool {
	for w := range q.ready {
		if q.ready[w][laneRipe]|q.owed[w][laneReserve] != 0 {
			return true
		}
	}
	return false
}

// passedOver returns the first class ahead of c that may reserve, and wants the nodes or the quota that c would take.
func (e *Engine) passedOver(c *class, nodes []*placement.Node) (first *class) {
	look := func(q *queue, wanted func(k *kind) bool) {
		owed, other := e.mask(0, nil), e.mask(1, nil)
		for _, k := range e.kinds.byID {
			if k != nil && !k.growing && wanted(k) {
				owed.set(k.id, reserveLanes)
				other.set(k.id, 1<<laneRipe)
			}
		}
		found := e.pick(q, owed, other)
		if found == nil || !(e.before(found, c) || (found.leaf == c.leaf && e.compareInLeaf(found, c) < 0)) {
			return
		}
		if first == nil || e.before(found, first) {
			first = found
		}
	}
	if root := e.queues[0]; root.mayReserve() {
		look(root, func(k *kind) bool { return root.ready.has(k.id, reserveLanes) && e.anyRoom(&k.ask, nodes, 0) })
	}
	// Within one leaf, a guarantee that covers only the smaller job does not make it the earlier one.
	for _, own := range c.leaf.classes {
		if first == nil && own.lanes&(1<<laneRipe) != 0 && e.compareInLeaf(own, c) < 0 {
			look(c.leaf, func(k *kind) bool { return e.anyRoom(&k.ask, nodes, 0) })
			break
		}
	}
	for _, q := range c.leaf.capped {
		look(q, func(k *kind) bool { return q.Full(k.demand) })
	}
	return first
}

// reserveFor gives the first job of a class a soft reservation, if it can have one.
func (e *Engine) reserveFor(c *class) {
	j := c.jobs[0]
	b := e.newBid(j, c.kind.ask, c.option)
	var holds []hold
	switch {
	case e.gate(j, b.demand) != nil:
		e.shelve(c, reserveLanes)
		return
	case !e.blocked(j, b.demand, 0):
		if holds = e.soonestRoom(b); holds == nil {
			e.shelve(c, reserveLanes)
			return
		}
	}
	e.update(j, func() {
		e.reserve(j, model.Reservation{
			Seq: e.nextTick(), Since: e.now, Guaranteed: b.owed > 0, Option: c.option, ReviewAt: e.now.Add(firstPatience),
		}, holds)
	})
	e.emitFor(j, model.Event{Topic: model.TopicReservation, Message: fmt.Sprintf("reserves %s, having been passed over", e.asked(b.demand))})
}

// moveHolds gives a soft reservation other room. It keeps its age.
func (e *Engine) moveHolds(r *reservation, stored model.Reservation, holds []hold) {
	e.update(r.job, func() { e.reserve(r.job, stored, holds) })
}

// review chooses a reservation's nodes again, if it has waited out its patience for jobs that may never end.
func (e *Engine) review(r *reservation) bool {
	if r.ReviewAt > e.now || !r.open {
		return false
	}
	b := e.newBid(r.job, e.askOf(r), r.Option)
	stored := r.Reservation
	stored.ReviewAt, stored.Guaranteed = e.now.Add(max(firstPatience, e.now.Sub(r.Since))), b.owed > 0
	e.hide(r, 1)
	holds := e.soonestRoom(b)
	e.hide(r, -1)
	if holds == nil {
		holds = r.holds
	}
	e.moveHolds(r, stored, holds)
	return true
}

// takeOver moves one hold of a gang that is not ready to a node on which its worker fits now.
func (e *Engine) takeOver(r *reservation, nodes []*placement.Node) bool {
	j := r.job
	if len(r.holds) < 2 || r.Option >= len(j.options) {
		return false
	}
	for _, n := range nodes {
		if j.Spec.Within != "" && domainOf(n, j.Spec.Within) != domainOf(r.holds[0].alloc.Node, j.Spec.Within) {
			continue
		}
		for g, shape := range j.options[r.Option] {
			if shape.HasRules() || e.cluster.Room(n, shape, loose|soft, 1) == 0 {
				continue
			}
			if i := e.latestHold(r, g); i >= 0 {
				holds := slices.Clone(r.holds)
				holds[i].alloc = e.cluster.PlaceOn(n, shape, loose|soft)
				e.moveHolds(r, r.Reservation, holds)
				return true
			}
		}
	}
	return false
}

// latestHold returns the hold of a group whose room looks farthest off, or -1 if all are ready.
func (e *Engine) latestHold(r *reservation, group int) int {
	latest, latestAt := -1, model.Time(0)
	for i, h := range r.holds {
		if h.group != group {
			continue
		}
		e.cluster.Book(h.alloc, 0)
		ready := e.cluster.Admits(h.alloc, loose|soft)
		e.cluster.Book(h.alloc, r.book)
		if at := e.emptyAt(r.job, r.Guaranteed, h.alloc.Node, nil); !ready && (latest < 0 || at > latestAt) {
			latest, latestAt = i, at
		}
	}
	return latest
}

func domainOf(n *placement.Node, level model.Level) string {
	domain, _ := n.Domain(level)
	return domain
}

// tendSoft keeps a soft reservation true: it takes nodes once its queue's max allows, works out
// when it will be ready, and lends its room for as long as a job with no time limit stands in the way.
func (e *Engine) tendSoft(r *reservation) {
	j := r.job
	if e.gate(j, r.demand) != nil {
		e.update(j, func() { e.release(j) })
		return
	}
	if len(r.holds) == 0 && !e.blocked(j, r.demand, 0) {
		if holds := e.soonestRoom(e.newBid(j, e.askOf(r), r.Option)); len(holds) > 0 {
			e.moveHolds(r, r.Reservation, holds)
			return
		}
	}
	e.hide(r, 1)
	readyAt, open := e.outlook(r)
	before := *r
	r.readyAt, r.open, r.book = readyAt, open, placement.Held
	if open && !j.Spec.Meek && !j.filed.barred && (r.Guaranteed || r.Since.Add(e.policy.LendAfter) <= e.now) {
		r.book = placement.Lent
	}
	e.hide(r, -1)
	if r.book != before.book || r.readyAt > before.readyAt {
		e.changed()
		for _, q := range j.leaf.capped {
			q.watchers.each(e.wake)
		}
		for _, n := range nodesOf(r.holds) {
			e.freed(n)
		}
	}
	if r.open != before.open {
		j.leaf.touch()
	}
}
