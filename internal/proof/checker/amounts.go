package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// What a checked cluster may hold. The cards of one node are of one model.
const (
	MaxCards = 8
	ModelA   = "A"
	ModelB   = "B"
	// Licence is the one pool.
	Licence resource.Name = "licence"
)

const (
	gpu = iota
	cpu
	memory
	licence
	gpuA
	gpuB
	kinds
)

var names = [kinds]resource.Name{resource.GPU, resource.CPU, resource.Memory, Licence, "gpu/" + ModelA, "gpu/" + ModelB}

// unnamed marks a resource that a guarantee or limit leaves out.
const unnamed resource.Amount = -1

type amounts [kinds]resource.Amount

func amountsOf(list resource.List, absent resource.Amount) (a amounts) {
	for r, name := range names {
		v, ok := list[name]
		if a[r] = v; !ok {
			a[r] = absent
		}
	}
	return a
}

func (a amounts) plus(b amounts) amounts {
	for r := range a {
		a[r] += b[r]
	}
	return a
}

// on counts the GPUs under their model as well.
func (a amounts) on(node *model.Node) amounts {
	a[gpuA], a[gpuB] = 0, 0
	switch modelOf(node) {
	case ModelA:
		a[gpuA] = a[gpu]
	case ModelB:
		a[gpuB] = a[gpu]
	}
	return a
}

func modelOf(node *model.Node) string {
	if len(node.Cards) == 0 {
		return ""
	}
	return node.Cards[0].Model
}

// exceeds reports whether adding ask to used passes the limit in something that is asked for.
func exceeds(used, ask, limit amounts) bool {
	for r := range limit {
		if limit[r] != unnamed && ask[r] > 0 && used[r]+ask[r] > limit[r] {
			return true
		}
	}
	return false
}

// within reports whether ask draws on a guarantee or share, and stays inside it on top of used.
// One that names models, and not GPUs of any model, has no place for other models.
func within(used, ask, bound amounts) bool {
	if bound[gpu] == unnamed && (bound[gpuA] == unnamed) != (bound[gpuB] == unnamed) {
		if (bound[gpuA] == unnamed && ask[gpuA] > 0) || (bound[gpuB] == unnamed && ask[gpuB] > 0) {
			return false
		}
	}
	for r := range bound {
		if bound[r] != unnamed && ask[r] > 0 {
			return !exceeds(used, ask, bound)
		}
	}
	return false
}

// worker is room that a job has, or that is held for it.
type worker struct {
	job   *job
	ref   model.WorkerRef
	node  int
	cards []int
	use   amounts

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
