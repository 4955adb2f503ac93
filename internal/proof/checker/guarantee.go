package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
)

// clock runs while a job is within its guarantee and would fit once borrowers left.
type clock struct {
	since model.Time
	// evictions is the checker's count of them at the start, less the victims that were stopping then.
	evictions int
	// notice is when the graces end that were given before, perhaps under another configuration.
	notice model.Time
}

// checkClocks holds promise 3 as time moves on.
func (c *Checker) checkClocks(now model.Time) {
	var minRuntime, grace model.Duration
	for _, q := range c.queues {
		minRuntime, grace = max(minRuntime, c.minRuntime(q)), max(grace, c.grace(q))
	}
	for _, w := range c.workers {
		if w.stopping && w.killAt < now {
			c.disturb() // "A victim that will not exit."
		}
	}
	for _, j := range c.jobs {
		if j.clock == nil || c.behindOverdue(j) {
			continue
		}
		// "One more grace for each further wave under maxEvicting."
		waves := 1 + max(c.evictions-j.clock.evictions-1, 0)/c.config.Policy.MaxEvicting
		if due := max(j.clock.since.Add(minRuntime).Add(grace), j.clock.notice).Add(model.Duration(waves-1) * grace); now > due {
			c.fail(GuaranteesAreReal, "late", "%s has been within its guarantee since %s, and should start by %s",
				j, model.Duration(j.clock.since), model.Duration(due))
		}
	}
}

// wind starts, keeps or stops the clock of a waiting job that no hold keeps back.
func (c *Checker) wind(j *job) {
	switch {
	case j.spec.Meek || c.behindOverdue(j) || !slices.ContainsFunc(j.queue.side(nil), func(q *queue) bool { return c.entitled(j, q) }):
		j.clock = nil
	case j.clock == nil:
		j.clock = &clock{since: c.now, evictions: c.evictions - c.workers.jobs(func(w *worker) bool { return w.evicted })}
		for _, w := range c.workers {
			j.clock.notice = max(j.clock.notice, w.killAt)
		}
	}
}

// behindOverdue reports whether a job of j's own leaf has waited longer than maxWait, and has reserved.
// Promises 3 and 6 cannot both hold then, and inside one leaf the engine keeps promise 6.
func (c *Checker) behindOverdue(j *job) bool {
	return slices.ContainsFunc(c.jobs, func(o *job) bool {
		return o != j && o.queue == j.queue && o.record.Reservation != nil && !o.firm() && o.submitted.Add(c.config.Policy.MaxWait) <= c.now
	})
}

// entitled reports whether j is within the guarantee of q, and would fit once the borrowers outside q left.
func (c *Checker) entitled(j *job, q *queue) bool {
	if q.guarantee == amountsOf(nil, unnamed) {
		return false
	}
	claimed := c.workers.without(c.leaving).with(c.heldForOthers(j, true))
	used := claimed.used(q)
	if exceeds(used, j.smallest(), q.guarantee) || overOwnLimit(j, c.claimed(j), j.smallest()) != "" {
		return false
	}
	rest := claimed.without(func(w *worker) bool { return !w.held && !q.contains(w.job.queue) && c.borrows(w, j, claimed) })
	return c.room(rest).fits(j, j.least(), nil, func(ask amounts) bool { return within(used, ask, q.guarantee) && c.allowed(j, rest, ask) })
}

// borrows reports whether w is a borrower that j may evict, however the guarantees on its side are shared out.
func (c *Checker) borrows(w *worker, j *job, claimed scene) bool {
	v := w.job
	// Promise 3 yields to a disruption budget, and to a victim that refused its notice.
	if v.state != model.Borrowed || w.stopping || v.pinned() || v.record.SparedUntil > c.now || c.budgeted(v) {
		return false
	}
	own := c.workers.of(v)
	if v.elastic() {
		own = scene{w}
	}
	return !slices.ContainsFunc(v.queue.side(j.queue), func(q *queue) bool {
		surely := claimed.without(func(o *worker) bool { return o.held || o.job.state != model.Allocated || o.job.queue != v.queue })
		if v.elastic() {
			return slices.ContainsFunc(c.workers.of(v), func(o *worker) bool { return within(surely.used(q), o.use, q.guarantee) })
		}
		return within(surely.used(q), own.total(), q.guarantee)
	})
}

func (c *Checker) budgeted(j *job) bool {
	return slices.ContainsFunc(j.spec.Groups, func(g model.Group) bool {
		return slices.ContainsFunc(g.Disruption, func(name string) bool { _, ok := c.disruption[name]; return ok })
	})
}

// checkLabels holds Allocated and Borrowed to their meaning, since promise 3 rests on it.
func (c *Checker) checkLabels() {
	running, firm := c.workers.staying(), c.heldForOthers(nil, true)
	for _, j := range c.jobs {
		if !j.state.Running() || len(running.of(j)) == 0 {
			continue
		}
		ask := running.of(j).total()
		if j.state == model.Borrowed {
			covered := running.without(func(w *worker) bool {
				return w.job == j || (w.job.state == model.Borrowed && !w.job.elastic())
			}).with(firm)
			// A spare worker "that asks for no guaranteed resource is within no guarantee", and room that
			// is being cleared for more workers counts as the job's already.
			bare := j.elastic() && slices.ContainsFunc(running.of(j), func(w *worker) bool { return !within(amounts{}, w.use, j.queue.guarantee) })
			if !c.contested() || (!bare && !j.firm() && within(covered.used(j.queue), ask, j.queue.guarantee)) {
				c.fail(GuaranteesAreReal, "wrongly Borrowed", "%s is Borrowed, and its guarantee has room for it or nobody could take its room", j)
			}
			continue
		}
		// A pinned job stays Allocated when its guarantee shrinks beneath it: "facts are never refused".
		if (j.pinned() && j.started < c.now) || ask[gpu] == 0 || !c.rivalled(j.queue) {
			continue
		}
		others := running.without(func(w *worker) bool {
			return w.job == j || w.job.state != model.Allocated || w.job.pinned() || !within(amounts{}, w.use, j.queue.guarantee)
		})
		if !within(others.used(j.queue), ask, j.queue.guarantee) {
			c.fail(GuaranteesAreReal, "wrongly Allocated", "%s is Allocated beyond its guarantee, where another queue could take its room", j)
		}
	}
}

// rivalled reports whether a sibling of the leaf is guaranteed GPUs.
func (c *Checker) rivalled(leaf *queue) bool {
	return slices.ContainsFunc(c.queues, func(q *queue) bool { return q != leaf && q.parent == leaf.parent && q.guarantee[gpu] > 0 })
}
