package engine

import (
	"fmt"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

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
