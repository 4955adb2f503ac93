package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// worker is room that a job has, or that is held for it.
type worker struct {
	job  *job
	ref  model.WorkerRef
	node int
	spot
	// use is what quota counts, which for a part of a card may be more than its compute.
	use amounts

	held     bool
	stopping bool
	evicted  bool
	refused  bool // Its notice was refused.
	killAt   model.Time
}

// onRecord returns what the scheduler says of the worker, or nil.
func (w *worker) onRecord() *model.Worker {
	for i, kept := range w.job.record.Workers {
		if kept.Slot == w.ref.Slot && kept.Attempt == w.ref.Attempt {
			return &w.job.record.Workers[i]
		}
	}
	return nil
}

// scene is a set of workers, real or supposed. Its methods never change it.
type scene []*worker

func (s scene) without(drop func(*worker) bool) scene {
	return slices.DeleteFunc(slices.Clone(s), drop)
}

func (s scene) with(more scene) scene { return slices.Concat(s, more) }

func (s scene) of(j *job) scene {
	var own scene
	for _, w := range s {
		if w.job == j {
			own = append(own, w)
		}
	}
	return own
}

func (s scene) staying() scene { return s.without(func(w *worker) bool { return w.stopping }) }

func (s scene) find(ref model.WorkerRef) *worker {
	for _, w := range s {
		if w.ref == ref {
			return w
		}
	}
	return nil
}

func (s scene) total() (sum amounts) {
	for _, w := range s {
		sum = sum.plus(w.use)
	}
	return sum
}

func (s scene) used(q *queue) (sum amounts) {
	for _, w := range s {
		if q.contains(w.job.queue) {
			sum = sum.plus(w.use)
		}
	}
	return sum
}

func (s scene) groups() []int {
	groups := make([]int, len(s))
	for i, w := range s {
		groups[i] = w.ref.Group
	}
	return groups
}

// jobs counts the jobs that have a worker which passes the test.
func (s scene) jobs(test func(*worker) bool) int {
	var seen []*job
	for _, w := range s {
		if test(w) && !slices.Contains(seen, w.job) {
			seen = append(seen, w.job)
		}
	}
	return len(seen)
}

// subsets calls found with each subset of s until it returns true.
func (s scene) subsets(found func(scene) bool) bool {
	for mask := range 1 << len(s) {
		var subset scene
		for i, w := range s {
			if mask>>i&1 == 1 {
				subset = append(subset, w)
			}
		}
		if found(subset) {
			return true
		}
	}
	return false
}

// whole reports whether these workers of j, with those that have finished, are enough for it to run.
func (s scene) whole(j *job) bool {
	for g, group := range j.spec.Groups {
		n := 0
		for _, w := range s {
			if w.ref.Group == g {
				n++
			}
		}
		for _, slot := range j.finished {
			if slot.Group == g {
				n++
			}
		}
		if n < group.Least() {
			return false
		}
	}
	return len(s) > 0
}

// load is that of the workers with GPUs of one model; for gpu, of all.
func (s scene) load(m int) (sum resource.Amount) {
	for _, w := range s {
		if m == gpu || w.use[m] > 0 {
			sum += w.use.load()
		}
	}
	return sum
}
