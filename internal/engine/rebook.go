package engine

import (
	"maps"
	"slices"

	"allot.dev/allot/internal/engine/state"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Rebook corrects what a worker holds beside its cards, and the counters that it marks. It is a fact, and may
// overfill the node. A restored engine has the marks of the worker's shape again.
func (e *Engine) Rebook(now model.Time, ref model.WorkerRef, resources resource.List, marks []model.Counter) {
	w := e.state.WorkerAt(ref)
	if w == nil || w.Job.Needs == nil {
		return
	}
	placed, offCards := w.Placement, maps.Clone(resources)
	maps.DeleteFunc(offCards, func(name resource.Name, _ resource.Amount) bool {
		return name == resource.GPU || name == resource.GPUMemory
	})
	placed.Resources = placed.Resources.With(offCards)
	e.reload(now, w, placed, marks)
}

// Reseat is Rebook for a back end that has the last word on cards: held replaces all that the worker holds on
// its node. If it names no cards and has as much GPU as before, the worker keeps its cards.
func (e *Engine) Reseat(now model.Time, ref model.WorkerRef, held model.Placement, marks []model.Counter) {
	w := e.state.WorkerAt(ref)
	if w == nil || w.Job.Needs == nil {
		return
	}
	placed := w.Placement
	if held.Resources[resource.GPU] != placed.Resources[resource.GPU] || held.GPUs != nil && !slices.Equal(held.GPUs, placed.GPUs) {
		held.Node = placed.Node
		placed = e.state.Cluster.Load(held, nil, nil).Placement()
	}
	memory := placed.Resources[resource.GPUMemory]
	if placed.Resources = maps.Clone(held.Resources); memory > 0 {
		placed.Resources[resource.GPUMemory] = memory
	}
	e.reload(now, w, placed, marks)
}

func (e *Engine) reload(now model.Time, w *state.Worker, placed model.Placement, marks []model.Counter) {
	if maps.Equal(placed.Resources, w.Placement.Resources) && slices.Equal(placed.GPUs, w.Placement.GPUs) && slices.Equal(marks, w.Alloc.Marks()) {
		return
	}
	_ = e.control(now, w.Job.Spec.ID, func(j *state.Job) error { // The job exists.
		e.state.DropWorker(w)
		w.Alloc, w.Placement = e.state.Cluster.Load(placed, j.Needs.Shapes[w.Group], append([]model.Counter{}, marks...)), placed
		e.state.AddWorker(w)
		return nil
	})
}

// StillFits reports whether a worker could start where it is, beside all else that is there now.
func (e *Engine) StillFits(ref model.WorkerRef) bool {
	w := e.state.WorkerAt(ref)
	return w != nil && e.state.FitsAgain(w.Alloc, state.Running)
}

// WouldFit reports whether a worker of the shape could start on a worker's node, in that worker's stead.
func (e *Engine) WouldFit(ref model.WorkerRef, spec model.Shape) bool {
	w := e.state.WorkerAt(ref)
	if w == nil {
		return false
	}
	shape, nonsense := e.state.Cluster.Shape(spec, "")
	if nonsense != nil {
		return false
	}
	defer e.state.Cluster.Release(shape)
	defer e.state.Undo(e.state.Mark())
	e.state.TryBook(w.Alloc, 0)
	return e.state.Cluster.Room(w.Alloc.Node, shape, state.Running, 1) > 0
}
