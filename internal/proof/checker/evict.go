package checker

import (
	"fmt"
	"reflect"
	"slices"

	"allot.dev/allot/internal/model"
)

// eviction is the notices that one plan gives for one taker.
type eviction struct {
	taker   *job
	victims []victim
}

// victim is the workers that one job loses.
type victim struct {
	job     *job
	workers scene
	cause   model.Cause
}

// notices are the audit records of a plan's evictions, by victim, in order.
type notices map[model.JobID][]model.Event

func noticesOf(events []model.Event) notices {
	var n notices
	for _, e := range events {
		if e.ForID != "" && e.Cause.Evicts() && e.Message != "still stopping" { // That one repeats an earlier notice.
			if n == nil {
				n = notices{}
			}
			n[e.ID] = append(n[e.ID], e)
		}
	}
	return n
}

// spare returns how many workers the notice that begins with this action takes from an elastic job, or 0.
// Only its words tell two notices to one job apart.
func (n notices) spare(a model.Action) (workers int) {
	if events := n[a.Worker.Job]; len(events) > 1 && a.Verb == model.Stop {
		_, _ = fmt.Sscanf(events[0].Message, "gives up %d of", &workers)
	}
	return workers
}

// stop checks and books the notices that a plan gives to one job.
func (c *Checker) stop(j *job, actions []model.Action, n notices, round *eviction, reader Reader) {
	cause := actions[0].Cause
	var told scene
	for _, a := range actions {
		w := c.workers.find(a.Worker)
		if w == nil || w.stopping {
			continue // An action is safe to repeat.
		}
		if want := c.now.Add(c.grace(j.queue)); cause.Evicts() && a.KillAt != want {
			c.fail(NoEvictionIsWasted, "wrong grace", "%s is killed at %s, and its grace ends at %s", j, model.Duration(a.KillAt), model.Duration(want))
		}
		w.killAt = a.KillAt
		told = append(told, w)
	}
	if len(told) == 0 {
		return
	}
	var taker *job
	if cause.Evicts() {
		if len(n[j.spec.ID]) == 0 || c.byID[n[j.spec.ID][0].ForID] == nil {
			c.fail(AllIsExplained, "silent eviction", "%s is evicted, and no record names the taker", j)
			return
		}
		taker = c.byID[n[j.spec.ID][0].ForID]
		if len(n[j.spec.ID]) > 1 {
			n[j.spec.ID] = n[j.spec.ID][1:]
		}
	} else if !c.mayStop(j, cause) {
		c.fail(NoEvictionIsWasted, "no cause", "%s is stopped for %q, which did not happen", j, cause)
	}
	if taker != round.taker {
		c.judge(round, reader)
	}
	for _, w := range told {
		w.stopping, w.evicted = true, cause.Evicts()
	}
	if taker != nil {
		round.taker, round.victims = taker, append(round.victims, victim{j, told, cause})
	}
}

// mayStop reports whether a cause other than eviction is true of j.
func (c *Checker) mayStop(j *job, cause model.Cause) bool {
	switch cause {
	case model.CauseCancel:
		return j.cancelled
	case model.CauseSuspend:
		return j.wasSuspended
	case model.CauseTimeLimit:
		return j.spec.TimeLimit > 0 && j.started.Add(j.spec.TimeLimit) <= c.now
	default:
		return j.faulted || !c.workers.of(j).staying().whole(j)
	}
}

// judge holds the finished round to promises 4 and 5 and to the table of reasons, and empties it.
func (c *Checker) judge(round *eviction, reader Reader) {
	taker, victims := round.taker, round.victims
	if *round = (eviction{}); taker == nil || c.breach != nil {
		return
	}
	c.count(victims)
	holds := c.awaited(taker)
	if len(holds) == 0 && c.outbid(taker) {
		return
	}
	if !c.workers.of(taker).staying().with(holds).whole(taker) || len(holds) == 0 {
		c.fail(NoEvictionIsWasted, "no placement", "%s is evicted, and no complete placement is held for %s", victims[0].job, taker)
		return
	}
	after := c.withoutDoomed(c.workers.staying())
	// The room held for others may rest on notices that come later in the plan.
	cleared := after.without(func(w *worker) bool { kept := w.onRecord(); return kept == nil || kept.Stopping != nil })
	if !c.room(cleared.with(c.heldForOthers(taker, true))).takes(holds) || c.overLimit(taker, cleared, holds.total()) != "" || c.barred(taker) != "" {
		c.fail(NoEvictionIsWasted, "cannot start", "%s is evicted for %s, which cannot start on the room held for it", victims[0].job, taker)
	}
	if taker.byShare = slices.ContainsFunc(victims, func(v victim) bool { return v.cause == model.CauseRebalance }); taker.byShare {
		c.readShares(reader)
	}
	asks := []amounts{holds.total()}
	if len(c.workers.of(taker)) > 0 { // It grows by one worker a plan, each for a reason of its own.
		for _, w := range holds {
			asks = append(asks, w.use)
		}
	}
	for _, v := range victims {
		if fault := c.protection(taker, v); fault != "" {
			c.fail(NoEvictionIsWasted, "protected", "%s is evicted for %s, but %s", v.job, taker, fault)
		}
		if !slices.ContainsFunc(asks, func(ask amounts) bool { return c.takerMay(taker, ask, v, after) }) {
			c.fail(GuaranteesAreReal, "taker of "+string(v.cause), "%s may not evict %s for %s", taker, v.job, v.cause)
		}
		if !c.victimMay(taker, v) {
			c.fail(GuaranteesAreReal, "victim of "+string(v.cause), "%s may not be evicted for %s by %s", v.job, v.cause, taker)
		}
		if c.spareable(taker, holds, v, victims) {
			c.fail(NoEvictionIsWasted, "needless victim", "%s is evicted for %s, which could start without all of that", v.job, taker)
		}
		v.job.owed = v.job.owed || v.cause == model.CauseMove
	}
	taker.owed = true
}

// awaited returns the room that is held firmly for j, and the room on which the rest of the plan starts it.
func (c *Checker) awaited(j *job) scene {
	var s scene
	if j.firm() {
		s = c.holds(j, j.record.Reservation)
	}
	for _, kept := range j.record.Workers {
		if kept.Stopping == nil && c.workers.find(model.WorkerRef{Job: j.spec.ID, Slot: kept.Slot, Attempt: kept.Attempt}) == nil {
			s = append(s, c.holds(j, &model.Reservation{Holds: []model.Hold{{Group: kept.Group, Placement: kept.Placement}}})...)
		}
	}
	return s
}

// outbid reports whether a job of another queue has just gained room within a guarantee.
// A reservation "yields only to a guaranteed job", and promise 3 cannot wait for a borrower to start and be evicted.
func (c *Checker) outbid(j *job) bool {
	return slices.ContainsFunc(c.jobs, func(o *job) bool {
		gained := c.holds(o, o.record.Reservation)
		if o.record.Started == c.now && len(o.record.Workers) > 0 || o.elastic() {
			for _, w := range o.record.Workers {
				gained = append(gained, c.workerAt(o, w.Group, w.Placement))
			}
		} else if !o.firm() || (o.earlier != nil && reflect.DeepEqual(o.earlier.Holds, o.record.Reservation.Holds) && o.earlier.Firm) {
			return false
		}
		rest := c.withoutDoomed(c.workers.staying()).without(func(w *worker) bool { return w.job == o || (w.job.queue == o.queue && w.job.started == c.now) })
		return o.queue != j.queue && slices.ContainsFunc(gained, func(w *worker) bool { return guaranteed(o.queue.side(j.queue), rest, w.use) })
	})
}

// count holds evictions to their budgets, and to promise 5.
func (c *Checker) count(victims []victim) {
	c.evictions += len(victims)
	c.unprovoked += len(victims)
	if n := c.workers.jobs(func(w *worker) bool { return w.evicted && !c.stuck(w) }); n > c.config.Policy.MaxEvicting {
		c.fail(NoEvictionIsWasted, "maxEvicting", "%d victims stop at once", n)
	}
	for _, v := range victims {
		for _, w := range v.workers {
			for _, name := range v.job.spec.Groups[w.ref.Group].Disruption {
				if allowed, ok := c.disruption[name]; ok {
					if c.disruption[name]--; allowed == 0 {
						c.fail(NoEvictionIsWasted, "disruption budget", "%s is evicted beyond the budget %s", v.job, name)
					}
				}
			}
		}
	}
	// A loop passes any bound. This one is far above what a cascade among so few workers needs.
	bound := 10
	for _, j := range c.jobs {
		bound += 5 * j.spec.Workers()
	}
	if c.unprovoked > bound {
		c.fail(ItSettles, "endless evictions", "%d evictions have followed the last outside event", c.unprovoked)
	}
}

// withoutDoomed leaves out the victims of firm plans that have not had their notice yet.
func (c *Checker) withoutDoomed(s scene) scene {
	return s.without(func(w *worker) bool {
		return slices.ContainsFunc(c.jobs, func(j *job) bool { return j.dooms(w) })
	})
}

func (j *job) dooms(w *worker) bool {
	return j.firm() && slices.Contains(j.record.Reservation.Doomed, w.job.spec.ID)
}

// protection says what keeps a job from being anybody's victim just now.
func (c *Checker) protection(taker *job, v victim) string {
	urgent := inherited(taker.queue, false, func(s *model.QueueSettings) *bool { return s.Urgent }) && taker.queue.outranks(v.job.queue)
	switch {
	case taker.spec.Meek:
		return "the taker evicts nobody"
	case v.job.pinned():
		return "it is not preemptible"
	case !urgent && v.job.started.Add(c.minRuntime(v.job.queue)) > c.now:
		return "it is within its minRuntime"
	}
	return ""
}

// takerMay is the taker's column of the table of reasons, with the plan's victims gone from the scene.
func (c *Checker) takerMay(taker *job, ask amounts, v victim, after scene) bool {
	side := taker.queue.side(v.job.queue)
	switch v.cause {
	case model.CauseReclaim:
		return guaranteed(side, after, ask)
	case model.CauseRebalance:
		return (c.config.Policy.Rebalance == model.RebalanceAlways || taker.queue.outranks(v.job.queue)) &&
			(c.sharesDrift() || slices.ContainsFunc(side, func(q *queue) bool { return q.mayBeFair(after.used(q), ask) }))
	case model.CausePriority:
		return taker.queue == v.job.queue
	default:
		return true // That it cannot start otherwise, and can start now, is judged of every plan.
	}
}

// victimMay is the victim's column of the table of reasons.
func (c *Checker) victimMay(taker *job, v victim) bool {
	// Firm room counts as its queue's already.
	rest := c.workers.without(c.leaving).with(c.heldForOthers(nil, true))
	side := v.job.queue.side(taker.queue)
	covered := func(queues []*queue) bool {
		return c.putBack(v, func(back scene) bool { return guaranteed(queues, rest, back.total()) })
	}
	switch v.cause {
	case model.CauseReclaim:
		return !covered(side)
	case model.CauseRebalance:
		return !covered(side) && !c.putBack(v, func(back scene) bool {
			return !c.sharesDrift() && slices.ContainsFunc(side, func(q *queue) bool { return q.surelyFair(rest.used(q), back.total()) })
		})
	case model.CausePriority:
		return v.job.priority() < taker.priority()
	case model.CauseMove:
		return v.job.spec.Movable && v.job.firm() && c.holds(v.job, v.job.record.Reservation).whole(v.job)
	default:
		return slices.Contains(v.job.lenders, taker) && !covered(side)
	}
}

// putBack reports whether test likes some of the victim's workers with which its job could have run on.
func (c *Checker) putBack(v victim, test func(back scene) bool) bool {
	if v.cause == model.CauseMove {
		return test(v.workers) // A job moves whole, and the taker has no right to a part of it.
	}
	kept := c.workers.of(v.job).staying()
	return v.workers.subsets(func(back scene) bool { return len(back) > 0 && kept.with(back).whole(v.job) && test(back) })
}

// spareable reports whether the taker could start, anywhere, with the victim or a part of it put back.
// All room that is or was just held for others counts as taken.
func (c *Checker) spareable(taker *job, holds scene, v victim, victims []victim) bool {
	rest := c.workers.without(func(w *worker) bool {
		return c.leaving(w) || (taker.dooms(w) && !w.job.elastic())
	})
	for _, other := range c.jobs {
		if other != taker && other != v.job {
			rest = rest.with(c.holds(other, other.record.Reservation))
			if slices.Contains(c.reserving, other) && !other.firm() {
				rest = rest.with(c.awaited(other))
			}
			if len(c.workers.of(other)) == 0 && (other.record.Reservation == nil || other.earlier == nil || other.earlier.Seq != other.record.Reservation.Seq) {
				rest = rest.with(c.holds(other, other.earlier))
			}
		}
	}
	// An elastic job grows by one worker a plan, and a plan cannot count on the victims of a later one.
	if len(c.workers.of(taker)) > 0 && len(holds) > 1 {
		for _, later := range victims[slices.IndexFunc(victims, func(o victim) bool { return o.workers[0] == v.workers[0] })+1:] {
			rest = rest.with(later.workers)
		}
	}
	if c.awaitsMax(taker) {
		return false
	}
	return c.putBack(v, func(back scene) bool {
		s := rest.with(back)
		return c.room(s).fits(taker, slices.Sorted(slices.Values(holds.groups())), c.workers.of(taker), func(ask amounts) bool {
			// A victim is also needed if without it the taker would have no right to the others.
			return c.allowed(taker, s, ask) && !slices.ContainsFunc(victims, func(other victim) bool {
				return (other.job != v.job || len(back) < len(v.workers)) && !c.takerMay(taker, ask, other, s)
			})
		})
	})
}
