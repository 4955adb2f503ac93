package engine

import (
	"cmp"
	"fmt"
	"math/bits"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

func gpuText(a resource.Amount) string { return resource.Describe(resource.GPU, a) }

func jobText(n int) string { return counted(n, "job") }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func waiting(kind model.ReasonKind, q *quota.Queue, advice, format string, args ...any) *model.Reason {
	return &model.Reason{Kind: kind, Queue: q.Path, Message: fmt.Sprintf(format, args...), Advice: advice}
}

func overLimit(kind model.ReasonKind, q *quota.Queue, advice, format string, args ...any) *model.Reason {
	reason := waiting(kind, q, advice, format, args...)
	reason.Permanent = true
	return reason
}

func withAmounts(reason *model.Reason, name resource.Name, needs, available resource.Amount) *model.Reason {
	reason.Needs, reason.Available = resource.List{name: needs}, resource.List{name: max(available, 0)}
	return reason
}

func (e *Engine) priorityTooHigh(j *job) *model.Reason {
	settings := &j.leaf.Settings
	most := model.Value(settings.MaxPriority, max(model.Normal, model.Value(settings.DefaultPriority, model.Normal)))
	if j.priority() <= most || (settings.MaxPriority == nil && (!e.options.Served || j.Spec.ByAdmin)) {
		return nil
	}
	return overLimit(model.ReasonJobLimit, j.leaf.Queue, "ask for less, or have an administrator raise maxPriority",
		"its priority is %s, but queue %q allows at most %s", j.priority(), j.leaf.Path, most)
}

func timeLimitTooLong(j *job) *model.Reason {
	most := model.Value(j.leaf.Settings.MaxTimeLimit, model.Forever)
	if j.limit() <= most {
		return nil
	}
	return overLimit(model.ReasonJobLimit, j.leaf.Queue, fmt.Sprintf("try --time-limit %s", most),
		"its time limit is %s, but queue %q allows at most %s", j.limit(), j.leaf.Path, most)
}

func tooBig(j *job) *model.Reason {
	leaf, settings := j.leaf.Queue, &j.leaf.Settings
	if most := settings.MaxWorkersPerJob; most != nil && j.Spec.Workers() > *most {
		return overLimit(model.ReasonJobLimit, leaf, fmt.Sprintf("try --workers %d", *most),
			"it asks for %d workers, but queue %q allows a job at most %d", j.Spec.Workers(), leaf.Path, *most)
	}
	gpus := j.wants.At(resource.GPUIndex)
	if most := resource.Amount(model.Value(settings.MaxGPUsPerJob, model.Decimal(gpus))); gpus > most {
		return withAmounts(overLimit(model.ReasonJobLimit, leaf, "ask for fewer, or use another queue",
			"it asks for %s, but queue %q allows a job at most %s", gpuText(gpus), leaf.Path, gpuText(most)), resource.GPU, gpus, most)
	}
	if perGPU := settings.MaxCPUsPerGPU; perGPU != nil && gpus > 0 {
		if cpus, most := j.wants.At(resource.CPUIndex), resource.MulDiv(resource.Amount(*perGPU), gpus, resource.Whole); cpus > most {
			return withAmounts(overLimit(model.ReasonJobLimit, leaf, "ask for at most "+resource.Describe(resource.CPU, most)+" in all",
				"it asks for %s with %s, but queue %q allows %s a GPU", resource.Describe(resource.CPU, cpus), gpuText(gpus), leaf.Path, perGPU),
				resource.CPU, cpus, most)
		}
	}
	return nil
}

// tooMany judges a new job by what its user and its queue have already.
func (e *Engine) tooMany(j *job) *model.Reason {
	leaf, user := j.leaf, j.Spec.User
	if q := leaf.countsWaiting; q != nil && q.account(user).waiting >= *q.Settings.MaxWaitingPerUser {
		return overLimit(model.ReasonUserLimit, q.Queue, "submit it when one has started",
			"user %q has %s waiting in queue %q, which is the most allowed", user, jobText(q.account(user).waiting), q.Path)
	}
	if leaf.Settings.OverLimit != model.OverLimitReject {
		return nil
	}
	// Where jobs over a limit are rejected, those that wait count as if they ran.
	const advice = "the queue rejects jobs over its limits, so submit it again later"
	if q := leaf.countsRunning; q != nil {
		if a := q.account(user); a.jobs >= *q.Settings.MaxRunningPerUser {
			return overLimit(model.ReasonUserLimit, q.Queue, advice, "user %q has %s in queue %q, which is the most that may run", user, jobText(a.jobs), q.Path)
		}
	}
	if q := leaf.countsGPUs; q != nil {
		asks, has, most := j.wants.At(resource.GPUIndex), q.account(user).asked, resource.Amount(*q.Settings.MaxGPUsPerUser)
		if asks > 0 && has+asks > most {
			return withAmounts(overLimit(model.ReasonUserLimit, q.Queue, advice, "it asks for %s, and user %q has asked for %s of the %s allowed in queue %q",
				gpuText(asks), user, resource.Format(resource.GPU, has), resource.Format(resource.GPU, most), q.Path), resource.GPU, asks, most-has)
		}
	}
	for _, q := range leaf.capped {
		for _, limit := range q.Max {
			if asks, has := j.wants.At(limit.Index), q.Demand().At(limit.Index); q.parent != nil && asks > 0 && has+asks > limit.Amount {
				name := e.reg.Name(limit.Index)
				return withAmounts(overLimit(model.ReasonQueueMax, q.Queue, advice, "it asks for %s, and the jobs of queue %q have asked for %s of its max of %s",
					resource.Describe(name, asks), q.Path, resource.Round(name, has), resource.Round(name, limit.Amount)), name, asks, limit.Amount-has)
			}
		}
	}
	reason := e.overspent(j)
	if reason != nil {
		reason.Permanent, reason.Advice = true, advice
	}
	return reason
}

// obstacle returns why a job could never start, whatever else ran, or nil.
func (e *Engine) obstacle(j *job) *model.Reason {
	if j.shapes == nil {
		_, reason := e.shapesOf(&j.Spec)
		return reason
	}
	counts := j.needed()
	anywhere := e.ask(j, j.shapes, counts)
	if reason := e.cluster.Possible(&anywhere.request); reason != nil {
		return reason
	}
	if len(j.options) == 1 {
		return e.beyondLimits(j, anywhere.demand)
	}
	var reason *model.Reason
	for _, shapes := range j.options {
		if a := e.ask(j, shapes, counts); e.cluster.Possible(&a.request) == nil {
			if reason = e.beyondLimits(j, a.demand); reason == nil {
				break
			}
		}
	}
	return reason
}

// beyondLimits returns the limit that a demand passes all by itself, or nil.
func (e *Engine) beyondLimits(j *job, demand resource.Demand) *model.Reason {
	for _, q := range j.leaf.capped {
		limits := e.reg.List(q.Max)
		for _, name := range limits.Names() {
			asks, most := demand.At(e.reg.Index(name)), limits[name]
			if asks > most && q.parent == nil {
				return withAmounts(overLimit(model.ReasonPool, q.Queue, "ask for less",
					"it asks for %s, but the cluster's pool is %s", resource.Describe(name, asks), resource.Round(name, most)), name, asks, most)
			} else if asks > most {
				return withAmounts(overLimit(model.ReasonQueueMax, q.Queue, "ask for less, use another queue, or have an administrator raise the max",
					"it asks for %s, but queue %q has a max of %s", resource.Describe(name, asks), q.Path, resource.Round(name, most)), name, asks, most)
			}
		}
	}
	if q, asks := j.leaf.countsGPUs, demand.At(resource.GPUIndex); q != nil && asks > resource.Amount(*q.Settings.MaxGPUsPerUser) {
		most := resource.Amount(*q.Settings.MaxGPUsPerUser)
		return withAmounts(overLimit(model.ReasonUserLimit, q.Queue, "ask for fewer, or use another queue",
			"it asks for %s, but queue %q allows a user at most %s", gpuText(asks), q.Path, gpuText(most)), resource.GPU, asks, most)
	}
	if !j.pinned() || j.leaf.Safe == 0 {
		return nil
	}
	guarantee := "none"
	for _, q := range j.leaf.Shelters() {
		if q.CouldCover(demand) {
			return nil
		}
		guarantee = e.reg.List(q.Promised).String()
	}
	return overLimit(model.ReasonNeedsCover, j.leaf.Queue, "make it preemptible, or use a queue with a larger guarantee",
		"a job that is not preemptible must fit its queue's guarantee, but it asks for %s and the guarantee of %q is %s",
		e.asked(demand), j.leaf.Path, guarantee)
}

// asked writes a demand for a sentence, by its GPUs if it has any.
func (e *Engine) asked(demand resource.Demand) string {
	if gpus := demand.At(resource.GPUIndex); gpus > 0 || len(demand) == 0 {
		return gpuText(gpus)
	}
	return e.reg.List(demand).String()
}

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
