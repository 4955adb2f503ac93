package engine

import (
	"fmt"
	"slices"
	"sort"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Bounds on the rehearsal that finds an expected start. Beyond them only a reservation gives one.
const (
	mostRehearsedJobs  = 2000
	mostRehearsedNodes = 1000
	mostRehearsedSteps = 2000
)

const (
	// fewestCoresPerGPU is what data loading commonly needs.
	fewestCoresPerGPU = 4
	// littleMemory is less than a training framework needs to load.
	littleMemory = 1 << 30
)

// Job returns the record of a job that has not ended.
func (e *Engine) Job(id model.JobID) (model.JobRecord, bool) {
	j := e.jobs[id]
	if j == nil {
		return model.JobRecord{}, false
	}
	return j.record(), true
}

// Brief is the part of Why that takes no search: what the job is exposed to, and what is odd about its request.
func (e *Engine) Brief(id model.JobID) (model.Explanation, bool) {
	j := e.jobs[id]
	if j == nil {
		return model.Explanation{}, false
	}
	x := model.Explanation{
		State: j.State, MinRuntime: *j.leaf.Settings.MinRuntime, Grace: j.grace(), LastEviction: j.LastEviction,
		Guaranteed: j.cover() > 0, Reserved: j.reservation != nil, Warnings: e.warnings(j),
	}
	for _, c := range j.filed.classes {
		x.Guaranteed = x.Guaranteed || j.leaf.Owed(c.kind.demand) > 0
	}
	if x.Exposure = e.exposure(j); len(x.Exposure) > 0 && j.runs() {
		x.EvictableAt = j.maturesAt()
	}
	return x, true
}

// Why explains a job that has not ended.
func (e *Engine) Why(now model.Time, id model.JobID) (model.Explanation, bool) {
	e.advance(now)
	x, ok := e.Brief(id)
	if !ok {
		return x, false
	}
	j := e.jobs[id]
	e.reasons = nil
	x.Reason = e.Reason(id)
	if len(j.workers) == 0 {
		x.Place, x.Waiting = e.placeInLine(j), j.leaf.waitingJobs
		x.AgedPriority, x.ExpectedStart = e.score(j, e.now)/pointScale, e.expectedStart(j)
	}
	return x, true
}

// exposure returns the reasons for which a job could be evicted, as things stand.
func (e *Engine) exposure(j *job) (causes []model.Cause) {
	if j.pinned() {
		return nil
	}
	cover := j.leaf.Owed(j.wants)
	for i, s := range j.shares {
		if i == 0 || s.Cover < cover {
			cover = s.Cover
		}
	}
	reclaim, rebalance := false, false
	for q := j.leaf; q.Depth > cover; q = q.parent {
		for _, other := range q.parent.children {
			reclaim = reclaim || (other != q && other.HasGuarantee())
			rebalance = rebalance || (other != q && (e.policy.Rebalance || other.Tier > q.Tier))
		}
	}
	for _, c := range []struct {
		cause   model.Cause
		applies bool
	}{
		{model.CauseReclaim, reclaim},
		{model.CauseRebalance, rebalance},
		{model.CausePriority, j.priority() < model.Value(j.leaf.Settings.MaxPriority, model.Normal)},
		{model.CauseMove, j.Spec.Movable},
		{model.CauseBackfill, len(j.LentBy) > 0},
	} {
		if c.applies {
			causes = append(causes, c.cause)
		}
	}
	return causes
}

func (e *Engine) warnings(j *job) (warnings []string) {
	for g, shape := range j.shapes {
		least, _ := e.cluster.Least(shape)
		if memory := least.At(resource.MemoryIndex); memory > 0 && memory < littleMemory && slices.Contains(j.Spec.Groups[g].Shape.NodeShare, resource.Memory) {
			warnings = append(warnings, fmt.Sprintf("a worker gets only its GPUs' share of the node, which is %s; ask for more with --memory",
				resource.Describe(resource.Memory, memory)))
		}
		gpus, cpus := least.At(resource.GPUIndex), least.At(resource.CPUIndex)
		if cpus > 0 && cpus < fewestCoresPerGPU*gpus {
			warnings = append(warnings, fmt.Sprintf("a worker has %s for %s; with under %d cores a GPU, data loading may starve it",
				resource.Describe(resource.CPU, cpus), gpuText(gpus), fewestCoresPerGPU))
		}
	}
	return warnings
}

// placeInLine counts from 1 among the waiting jobs of a job's leaf; it is 0 for one that is out of line.
func (e *Engine) placeInLine(j *job) int {
	if j.claim() != nil {
		return 1
	}
	if len(j.filed.classes) == 0 {
		return 0
	}
	own, place := j.filed.classes[0], 1+j.leaf.claims
	for _, c := range j.leaf.classes {
		if c.kind.growing || c.jobs[0].filed.classes[0] != c {
			continue
		}
		switch order := e.compareUsers(c.user, own.user); {
		case order == 0:
			place += sort.Search(len(c.jobs), func(i int) bool { return e.compareJobs(c.jobs[i], j, e.now) >= 0 })
		case order < 0:
			place += len(c.jobs)
		}
	}
	return min(place, j.leaf.waitingJobs)
}

// expectedStart returns when a job starts if nothing new arrives, every job runs to its time limit
// and every victim takes its whole grace; or 0 if that never happens. It is this engine, on a copy.
func (e *Engine) expectedStart(j *job) model.Time {
	if j.Suspended || j.Gate != nil || j.impossible != nil {
		return 0
	}
	if len(e.jobs) > mostRehearsedJobs || len(e.cluster.Nodes()) > mostRehearsedNodes {
		if r := j.reservation; r != nil && !r.Firm && !r.open && r.readyAt > e.now {
			return r.readyAt
		}
		if r := j.claim(); r != nil {
			return max(r.ReviewAt, r.Since).Add(e.policy.Grace)
		}
		return 0
	}
	copied, err := New(e.now, e.Facts(), Options{Served: e.options.Served, Patient: e.options.Patient})
	if err != nil {
		return 0
	}
	return copied.rehearse(j.Spec.ID)
}

func (e *Engine) rehearse(id model.JobID) model.Time {
	var stops []model.Action
	for now, step := e.now, 0; now != model.Never && step < mostRehearsedSteps; step++ {
		stops = slices.DeleteFunc(stops, func(stop model.Action) bool {
			if stop.KillAt <= now {
				e.Report(now, model.Report{Worker: stop.Worker, Outcome: model.Exited})
			}
			return stop.KillAt <= now
		})
		e.finishAtLimits(now)
		for _, action := range e.Decide(now).Actions {
			if action.Verb == model.Stop && action.KillAt >= now {
				stops = append(stops, action)
			} else if action.Verb == model.Start && action.Worker.Job == id {
				return now
			}
		}
		now = e.NextWake()
		for _, stop := range stops {
			now = min(now, stop.KillAt)
		}
	}
	return 0
}

// finishAtLimits has the jobs of a rehearsal succeed as they reach their time limits.
func (e *Engine) finishAtLimits(now model.Time) {
	for _, j := range e.queues[0].runningBeneath(nil) {
		if j.deadline() <= now {
			for _, w := range slices.Clone(j.workers) {
				e.Report(now, model.Report{Worker: w.ref(), Outcome: model.Exited})
			}
		}
	}
}
