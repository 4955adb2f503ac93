package proof

import (
	"cmp"
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// raceFor is how long rivals always have work. It is long against their jobs, and against their half-life.
const raceFor = 10 * model.Day

// stream has a number of jobs that are submitted again whenever they end.
type stream struct {
	steps   []Step
	current []model.JobID
}

func newStream(steps []Step) *stream { return &stream{steps, make([]model.JobID, len(steps))} }

func (w *world) ended(id model.JobID) bool {
	return id == "" || (w.states[id].Ended() && w.states[id] != model.Rejected)
}

// flow replaces the jobs of a stream that have ended, and runs until the next one does, or done says so.
func (w *world) flow(s *stream, end model.Time, done func() bool) {
	for i, step := range s.steps {
		if w.ended(s.current[i]) {
			spec := *step.Submit
			spec.ID = model.JobID(fmt.Sprint("s", len(w.ids)))
			spec.Name, step.Submit, s.current[i] = string(spec.ID), &spec, spec.ID
			step.Conduct.Work = cmp.Or(step.Conduct.Work, lastWork)
			w.take(step)
		}
	}
	w.decide()
	w.runUntil(end, func() bool { return slices.ContainsFunc(s.current, w.ended) || done() })
}

// race holds promise 10. Each rival has work for the whole cluster twice over, so that it never lacks demand.
func (w *world) race() {
	if len(w.script.Rivals) == 0 || w.Breach != nil {
		return
	}
	cards := 0
	for _, node := range w.script.Nodes {
		cards += len(node.Cards)
	}
	var specs []*model.JobSpec
	var steps []Step
	for _, rival := range w.script.Rivals {
		group := rival.Submit.Groups[0]
		size := group.Count * max(int(group.Shape.Resources[resource.GPU]/resource.Whole), 1)
		specs, steps = append(specs, rival.Submit), append(steps, slices.Repeat([]Step{rival}, 2*cards/size)...)
	}
	w.checker.BeginRace(specs)
	for s, end := newStream(steps), w.now.Add(raceFor); w.Breach == nil && w.now < end; {
		w.flow(s, end, func() bool { return false })
	}
	if w.decide(); w.Breach == nil {
		w.Breach = w.checker.EndRace()
	}
}

// outlastStream keeps the stream's jobs coming until each job that waited before it has started.
func (w *world) outlastStream() {
	if len(w.script.Stream) == 0 || w.Breach != nil {
		return
	}
	began, waiting, spec := w.now, w.live(), w.script.Stream[0].Submit
	var repaying []model.JobID
	served := func() bool {
		waiting = slices.DeleteFunc(waiting, func(id model.JobID) bool {
			// A job that waits for another is not waiting for room; the drain sees to it.
			record, _ := w.scheduler.Job(id)
			return record.State != model.Pending || w.starts[id] >= began || len(record.Spec.After) > 0 ||
				!w.checker.CouldStart(id) || w.checker.Favoured(spec.Queue, id)
		})
		repaying = slices.DeleteFunc(slices.Clone(waiting), func(id model.JobID) bool { return !w.checker.Repays(spec, id) })
		return len(waiting) == 0
	}
	for s, end := newStream(w.script.Stream), began.Add(streamFor); w.Breach == nil && !served(); w.flow(s, end, served) {
		if w.now >= end {
			w.Breach = w.checker.Starved(slices.DeleteFunc(waiting, func(id model.JobID) bool { return slices.Contains(repaying, id) }), w.scheduler)
			return
		}
	}
}
