package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

// Searches that failed are made again after any change, as far as credit allows. It is counted in steps
// of about one look at a node, and earned by time, so a large cluster spends a small and fixed part of its
// time on them. A small one never runs out.
const (
	mostCredit         = 200_000
	creditPerSecond    = 10_000
	stepsPerDecision   = 2_000_000
	gainsWorthChecking = 16
)

// parking keeps the engine from looking at what cannot have changed.
type parking struct {
	// version rises with every change that could let a stuck class act.
	version uint64
	// gained are the nodes on which room may have appeared since the last Decide.
	gained   []*placement.Node
	stuck    []stuckClass // longest first
	credit   int
	steps    int
	ticket   uint64
	searches uint64

	due        []*reservation
	claimsDue  bool
	hadMovable bool
	unfinished bool
	masks      [2]marks
}

type stuckClass struct {
	class           *class
	ticket, version uint64
}

func (p *parking) changed() { p.version++ }

func (p *parking) earn(elapsed model.Duration) {
	p.credit = min(p.credit+int(min(elapsed, model.Hour)*creditPerSecond/model.Second), mostCredit)
}

// freed notes that room may have appeared on a node.
func (e *Engine) freed(n *placement.Node) {
	e.gained = append(e.gained, n)
	e.claimsDue = true
	e.changed()
	e.stir(n)
}

// stir has the reservations on a node looked at again.
func (e *Engine) stir(n *placement.Node) {
	for _, r := range e.host(n).reservations {
		e.markDue(r)
	}
}

func (e *Engine) markDue(r *reservation) {
	if !r.due {
		r.due = true
		e.due = append(e.due, r)
	}
}

// park puts a class to sleep in some lanes, until something changes.
func (e *Engine) park(c *class, in lanes) {
	c.asleep |= in
	c.leaf.touch()
	if c.ticket == 0 {
		e.ticket++
		c.ticket = e.ticket
		e.stuck = append(e.stuck, stuckClass{c, c.ticket, e.version})
	}
}

func (e *Engine) wake(c *class) {
	c.asleep, c.ticket = 0, 0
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

// wakeStuck wakes the classes that were parked before the last change, and pays for their next try.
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
	if hasMovable := e.movable > 0; hasMovable != e.hadMovable {
		e.hadMovable = hasMovable
		for _, q := range e.queues {
			q.touch()
		}
	}
}

// retryAt returns when there will be credit for the stuck classes that are owed a try.
func (e *Engine) retryAt() model.Time {
	if len(e.stuck) == 0 || e.stuck[0].version == e.version {
		return model.Never
	}
	return e.now.Add(model.Duration(1-min(e.credit, 0)/creditPerSecond) * model.Second)
}

// markUnfit notes that a kind found no free room.
func (e *Engine) markUnfit(k *kind) {
	if !k.unfit {
		e.kinds.unfit = append(e.kinds.unfit, k)
	}
	k.unfit, k.checked, k.failedAt = true, len(e.gained), e.version
}

// mayFit reports whether a kind that found no room has any on the nodes that gained since.
func (e *Engine) mayFit(k *kind) bool {
	switch {
	case k.failedAt == e.version:
		return false
	case e.options.Exhaustive || len(e.gained)-k.checked > gainsWorthChecking || k.hasRules():
		return true
	}
	view := loose | placement.Held
	if k.limit != model.Forever {
		view = loose
	}
	if e.anyRoom(&k.ask, e.gained[k.checked:], view) {
		return true
	}
	k.checked, k.failedAt = len(e.gained), e.version
	return false
}

// forgetGains ends a Decide: the kinds that may fit and were not tried will be, when their turn comes.
func (e *Engine) forgetGains() {
	e.kinds.unfit = slices.DeleteFunc(e.kinds.unfit, func(k *kind) bool {
		k.unfit = !e.mayFit(k)
		k.checked = 0
		return !k.unfit
	})
	e.gained = e.gained[:0]
	for _, r := range e.claims {
		r.checked = 0
	}
}

// reopenKinds is for changes after which room may be anywhere.
func (e *Engine) reopenKinds() {
	for _, k := range e.kinds.unfit {
		k.unfit = false
	}
	e.kinds.unfit, e.gained = nil, nil
	for _, r := range slices.Concat(e.claims, e.reservations) {
		r.checked = 0
		e.markDue(r)
	}
	e.changed()
}
