package engine

import (
	"fmt"
	"slices"
	"sort"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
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

// Why explains a job that has not ended. Rehearsal may then find a better ExpectedStart.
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
			rebalance = rebalance || (other != q && (e.policy.Rebalance == model.RebalanceAlways || other.Tier > q.Tier))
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
		least := e.cluster.Least(shape)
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
