package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
)

// party is an account in a comparison of shares.
type party struct {
	account
	weight float64
}

// parties returns whose shares decide between two jobs: the siblings where their paths part, or two users of a leaf.
func (c *Checker) parties(leaf *queue, user model.User, otherLeaf *queue, otherUser model.User) (mine, theirs party) {
	if a, b := leaf.rivals(otherLeaf); a != nil {
		if a.weight() == 0 && b.weight() == 0 {
			return party{a.account(), 1}, party{b.account(), 1}
		}
		return party{a.account(), float64(a.weight())}, party{b.account(), float64(b.weight())}
	}
	if !leaf.order().ByUser() {
		return party{}, party{}
	}
	return party{leaf.accountOf(user), 1}, party{leaf.accountOf(otherUser), 1}
}

// rivalry returns the two sides of an eviction as they stood before it: the least that the taker's can have
// been, and the most that the victim's can.
func (c *Checker) rivalry(e eviction) (least, most scene) {
	least, most = c.withoutDoomed(c.workers.staying()), c.lingering()
	for _, v := range e.victims {
		most = most.with(v.workers)
	}
	for _, j := range c.jobs {
		if j.firm() {
			most = most.with(j.held)
		} else if j.earlier != nil && j.earlier.Firm {
			most = most.with(c.holds(j, j.earlier))
		}
	}
	return least, most
}

// byShare reports whether the rivals' shares allow an eviction: "the taker's share with the job is at most the
// victim's without it, and the taker's present borrowing, weight for weight, ends below the victim's before."
func (c *Checker) byShare(e eviction, v victim) bool {
	taker, choice := e.taker, c.config.Policy.Rebalance
	mine, theirs := c.parties(taker.queue, taker.spec.User, v.job.queue, v.job.spec.User)
	switch {
	case choice == model.RebalanceNever || mine == theirs || v.job.queue.outranks(taker.queue):
		return false
	case (mine.ofUser || choice != model.RebalanceAlways) && !c.yields(v):
		return false
	case mine.ofUser && v.job.priority() > taker.priority():
		return false
	}
	least, most := c.rivalry(e)
	before := c.borrowing(theirs.account, most)
	without := c.borrowing(theirs.account, most.without(func(w *worker) bool { return slices.Contains(v.workers, w) }))
	rooms := []scene{e.holds}
	if len(c.workers.of(taker)) > 0 {
		rooms = slices.Collect(slices.Chunk(e.holds, 1))
	}
	return slices.ContainsFunc(rooms, func(room scene) bool {
		m := modelOf(room)
		with := c.borrowing(mine.account, least.with(room))[m].low
		return (with+c.pastOf(mine.account, m).low-rounding)*theirs.weight <= (without[m].high+c.pastOf(theirs.account, m).high+rounding)*mine.weight &&
			with*theirs.weight < before[m].high*mine.weight+float64(roundingOf(room))*theirs.weight
	})
}

// roundingOf allows nothing where loads are whole GPUs: there, equal borrowing is surely equal.
func roundingOf(s scene) int {
	if slices.ContainsFunc(s, func(w *worker) bool { return w.use.load()%125 != 0 }) {
		return rounding
	}
	return 0
}

// byTurn reports whether an eviction is a turn: "a job that has never run may take the room of one in its leaf that
// checkpoints, has run for rebalanceAfter, is not much larger, and is its own user's or that of a user with a higher share."
func (c *Checker) byTurn(e eviction, v victim) bool {
	const muchLarger = 2
	taker := e.taker
	if v.workers.load(modelOf(e.holds)) > muchLarger*e.holds.load(gpu)+rounding {
		return false
	}
	if taker.queue != v.job.queue || taker.queue.order() != model.OrderTurns || taker.runs > 0 || !c.yields(v) || v.job.priority() > taker.priority() {
		return false
	}
	mine, theirs := c.parties(taker.queue, taker.spec.User, v.job.queue, v.job.spec.User)
	least, _ := c.rivalry(eviction{})
	has, had := c.borrowing(mine.account, least), c.borrowing(theirs.account, c.workers.with(c.heldForOthers(nil, true)))
	m := modelOf(e.holds)
	return mine == theirs || has[m].low+c.pastOf(mine.account, m).low <= had[m].high+c.pastOf(theirs.account, m).high+rounding
}
