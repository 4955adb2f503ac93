package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// short reports whether a guarantee has shrunk, or could.
func (c *Checker) short() bool {
	_, left := c.capacity()
	for _, q := range c.queues {
		if q.guarantee != q.promised {
			return true
		}
		for r, promised := range q.promised {
			if q.parent == nil && promised > 0 {
				left[r] -= promised
			}
		}
	}
	return slices.Min(left[:]) < 0
}

// readGuarantees takes the guarantees in force, which may change at any decision while capacity is short.
func (c *Checker) readGuarantees(reported []model.QueueStatus, fresh bool) {
	for _, status := range reported {
		if q := c.queue(status.Path); q != nil && !status.Removed {
			q.guarantee = amountsOf(status.Guarantee, unnamed)
		}
	}
	for _, q := range c.queues {
		if fresh {
			q.before = q.guarantee
		} else if q.before != q.guarantee {
			c.disturb()
		}
	}
	c.drawCovers()
	_, least := c.capacity()
	for _, q := range c.queues {
		if q.parent == nil {
			c.checkShrinking(q, c.promisable(), least)
		} else {
			c.checkShrinking(q, q.parent.guarantee, q.parent.guarantee)
		}
	}
}

// checkShrinking holds a guarantee to the configuration, or to its due of what it shares with its siblings.
func (c *Checker) checkShrinking(q *queue, most, least amounts) {
	siblings, wait := c.siblings(q), c.config.Policy.MinRuntime
	for r := range names {
		promised, g := q.promised[r], q.guarantee[r]
		if promised <= 0 && g == promised {
			continue
		}
		all, given := promised, g
		for _, o := range siblings {
			all, given = all+max(o.promised[r], 0), given+max(o.guarantee[r], 0)
		}
		switch {
		case g > promised || (g < promised && all <= least[r]):
			c.fail(GuaranteesAreReal, "wrong guarantee", "%s is promised %d of %s, and has %d", q.path, promised, names[r], g)
		case given > max(most[r], 0)+resource.Amount(len(siblings)+1)*resource.Whole:
			c.fail(GuaranteesAreReal, "not shrunk", "%s and its siblings are guaranteed %d of %s, and there is %d", q.path, given, names[r], most[r])
		case g < promised && c.lostAt >= 0 && c.now < c.lostAt.Add(wait):
			c.fail(GuaranteesArePrivate, "shrinks too soon", "%s has %d of its %d of %s, within minRuntime of the loss", q.path, g, promised, names[r])
		case g < promised && g < c.due(q, siblings, r, least[r])-resource.Whole:
			c.fail(GuaranteesArePrivate, "shrinks too far", "%s has %d of its %d of %s, and is due %d", q.path, g, promised, names[r], c.due(q, siblings, r, least[r]))
		}
	}
}

// due is the least that q keeps of a resource: "idle guarantees shrink first, then those of lower tiers,
// then all in proportion. One that an override has raised shrinks last."
func (c *Checker) due(q *queue, siblings []*queue, r int, left resource.Amount) resource.Amount {
	wants, _ := c.demand(q, r)
	allWant, allPromised := wants, q.promised[r]
	for _, o := range siblings {
		_, theirs := c.demand(o, r)
		raised := slices.ContainsFunc(c.overrides, func(set model.Override) bool { return o.path.Contains(set.Queue) && set.Set.Guarantee != nil })
		// No rule says whether weight 0 is a tier here too.
		mine, its := model.Value(q.settings.Tier, 0), model.Value(o.settings.Tier, 0)
		switch {
		case raised:
			left -= max(o.promised[r], 0)
		case its > mine || o.tier() > q.tier():
			left -= theirs
		case its == mine || o.tier() == q.tier():
			allWant, allPromised = allWant+theirs, allPromised+max(o.promised[r], 0)
		}
	}
	if left = max(left, 0); allWant <= left {
		return wants
	}
	return min(resource.MulDiv(left, wants, allWant), resource.MulDiv(left, q.promised[r], allPromised))
}

// demand is how much of its guarantee of a resource q has work for, at the least and at the most.
func (c *Checker) demand(q *queue, r int) (least, most resource.Amount) {
	for _, j := range c.jobs {
		if !q.contains(j.queue) {
			continue
		}
		if len(j.record.Workers) > 0 && j.record.State.Running() {
			least += c.workers.of(j).without(func(w *worker) bool { kept := w.onRecord(); return kept == nil || kept.Stopping != nil }).total()[r]
		} else if j.record.State == model.Pending && !c.onHold(j) && j.state != model.Preempting && c.CouldStart(j.spec.ID) {
			least += j.smallest()[r]
		}
		for g, group := range j.spec.Groups {
			each := j.needs[g].least[r]
			if (r == gpu || r == gpuA || r == gpuB) && j.needs[g].least[gpu] > 0 {
				each = max(j.needs[g].least[gpu], resource.Whole) // A part of a card may get a larger slice.
			}
			most += each * resource.Amount(group.Count)
		}
	}
	return min(least, q.promised[r]), min(most, max(q.promised[r], 0))
}

// promisable is the most that guarantees may count on: what is live, and what was lost so lately that it may return.
func (c *Checker) promisable() amounts {
	most, _ := c.capacity()
	for r := range most {
		if c.now <= c.peakUntil {
			most[r] = max(most[r], c.peak[r])
		}
	}
	return most
}
