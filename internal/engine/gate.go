package engine

import (
	"cmp"
	"math/bits"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// frozen returns why a job's queue starts nothing now, or nil.
func (e *Engine) frozen(j *job) *model.Reason {
	if !model.Value(j.leaf.Settings.Paused, false) {
		return e.overspent(j)
	}
	q := j.leaf
	for model.Value(q.parent.Settings.Paused, false) {
		q = q.parent
	}
	return waiting(model.ReasonPaused, q.Queue, "an administrator can resume it", "queue %q is paused, with %s waiting", q.Path, jobText(q.waitingJobs))
}

func (e *Engine) overspent(j *job) *model.Reason {
	q := j.leaf.Overspent()
	if q == nil {
		return nil
	}
	budget := q.Settings.Budget
	reason := waiting(model.ReasonBudget, q, "it renews in "+q.Renews().Sub(e.now).Rough(),
		"queue %q has used %s of its budget of %s GPU-hours a %s", q.Path, model.Decimal(q.Spent()/(model.GPUHour/10)*100), budget.GPUHours, budget.Per)
	reason.Until = q.Renews()
	return reason
}

// gate returns the limit that keeps a job from taking more room now, however much is free, or nil.
func (e *Engine) gate(j *job, demand resource.Demand) *model.Reason {
	if reason := e.frozen(j); reason != nil {
		return reason
	}
	leaf, user := j.leaf, j.Spec.User
	if q := leaf.countsRunning; q != nil && j.filed.running == 0 && q.account(user).running >= *q.Settings.MaxRunningPerUser {
		return waiting(model.ReasonUserLimit, q.Queue, "it can start when one of them ends",
			"user %q has %s running in queue %q, which allows %d", user, jobText(q.account(user).running), q.Path, *q.Settings.MaxRunningPerUser)
	}
	if q, asks := leaf.countsGPUs, demand.At(resource.GPUIndex); q != nil && asks > 0 {
		if has, most := q.account(user).used.At(resource.GPUIndex), resource.Amount(*q.Settings.MaxGPUsPerUser); has+asks > most {
			return withAmounts(waiting(model.ReasonUserLimit, q.Queue, "it can start when their jobs free "+gpuText(has+asks-most),
				"it needs %s, and user %q has %s of the %s allowed in queue %q",
				gpuText(asks), user, resource.Format(resource.GPU, has), resource.Format(resource.GPU, most), q.Path), resource.GPU, asks, most-has)
		}
	}
	if array := j.Spec.Array; array != nil && array.Limit > 0 && j.filed.running == 0 && e.arrays[array.ID].running >= array.Limit {
		return waiting(model.ReasonArrayLimit, leaf.Queue, "it can start when one of them ends",
			"its array has %s running, and allows %d at once", jobText(e.arrays[array.ID].running), array.Limit)
	}
	if j.pinned() && !leaf.CanPin(demand) {
		return waiting(model.ReasonNeedsCover, leaf.Queue, "make it preemptible, or wait for the queue's other such jobs to end",
			"a job that is not preemptible starts only within its queue's guarantee, and that of %q has no room for %s more", leaf.Path, e.asked(demand))
	}
	return e.behindPinned(j)
}

// behindPinned keeps a stream of small pinned jobs from starving a large one that needs their part of the guarantee.
// They cannot be evicted, so nothing can be lent to them. Instead they wait and run in turns of doubling length:
// the large job outlasts any that end, and one that never ends does not stop the rest for ever.
func (e *Engine) behindPinned(j *job) *model.Reason {
	if !j.pinned() || j.leaf.Safe == 0 || len(j.workers) > 0 || j.reservation != nil {
		return nil
	}
	turn := max(e.policy.ReserveAfter, model.Minute)
	var oldest *job
	for _, c := range j.leaf.classes {
		if c.kind.pinned && !c.kind.growing && len(c.jobs) > 0 && c.priority >= j.priority() && len(c.jobs[0].options) == 1 &&
			c.jobs[0].Seq < cmp.Or(oldest, j).Seq && !j.leaf.CanPin(c.kind.demand) {
			oldest = c.jobs[0]
		}
	}
	if oldest == nil {
		return nil
	}
	turns := bits.Len64(uint64(e.now.Sub(oldest.Submitted) / turn))
	if turns%2 == 0 {
		return nil
	}
	until := oldest.Submitted.Add(turn << turns)
	reason := waiting(model.ReasonReserved, j.leaf.Queue, "make it preemptible, or it goes on in at most "+until.Sub(e.now).Rough(),
		"the guarantee of queue %q is kept for a larger job that is not preemptible and has waited %s", j.leaf.Path, e.now.Sub(oldest.Submitted).Rough())
	reason.Until, reason.Jobs = until, []model.JobID{oldest.Spec.ID}
	return reason
}
