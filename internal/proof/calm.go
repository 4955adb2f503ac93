package proof

import (
	"cmp"
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/proof/checker"
)

const (
	// quiet is how long there must be no eviction for a world to have settled. It is above every timer of a script.
	quiet = 5 * model.Hour
	// streamFor is how long a job may wait behind a stream, and drainFor how long all work may take, budgets and all.
	streamFor = 4 * model.Day
	drainFor  = 60 * model.Day
)

// settle lets time pass with no outside event until evictions stop. The checker ends a world in which they do not.
func (w *world) settle() {
	if w.narrate && w.Breach == nil {
		w.say("calm: no job finishes")
	}
	w.backend.freeze()
	for w.lastEviction = w.now; w.Breach == nil && w.now < w.lastEviction.Add(quiet); {
		w.runUntil(w.lastEviction.Add(quiet), nil)
		w.decide()
	}
}

// heal undoes every fault and hold, and lets jobs finish.
func (w *world) heal() {
	if w.narrate && w.Breach == nil {
		w.say("calm: faults are mended, and jobs finish")
	}
	for _, step := range w.script.Steps {
		switch {
		case step.Node != nil:
			if i := slices.IndexFunc(w.script.Nodes, func(n model.Node) bool { return n.Name == step.Node.Name }); i >= 0 {
				w.tell(checker.Input{Node: &w.script.Nodes[i]})
			}
		case step.Occupy != nil:
			w.tell(checker.Input{Vacate: step.Occupy.ID})
		case step.Suspend != "":
			w.tell(checker.Input{Resume: step.Suspend})
		case step.Override != nil:
			w.tell(checker.Input{Restore: step.Override.Queue})
		case step.Disruption != nil:
			w.tell(checker.Input{Disruption: &checker.DisruptionAllowed{Name: step.Disruption.Name, Allowed: -1}})
		}
	}
	w.backend.thaw(w.now)
	w.decide()
}

// outlastStream keeps the stream's jobs coming until each job that waited before it has started.
func (w *world) outlastStream() {
	if len(w.script.Stream) == 0 || w.Breach != nil {
		return
	}
	began, waiting := w.now, w.live()
	current := make([]model.JobID, len(w.script.Stream))
	ended := func(id model.JobID) bool { return id == "" || (w.states[id].Ended() && w.states[id] != model.Rejected) }
	served := func() bool {
		waiting = slices.DeleteFunc(waiting, func(id model.JobID) bool {
			// A job that waits for another is not waiting for room; the drain sees to it.
			record, _ := w.scheduler.Job(id)
			return record.State != model.Pending || w.starts[id] >= began || len(record.Spec.After) > 0 ||
				!w.checker.CouldStart(id) || w.checker.Favoured(w.script.Stream[0].Submit.Queue, id)
		})
		return len(waiting) == 0
	}
	for w.Breach == nil && !served() {
		if w.now >= began.Add(streamFor) {
			w.Breach = w.checker.Starved(waiting, w.scheduler)
			return
		}
		for i, step := range w.script.Stream {
			if ended(current[i]) {
				spec := *step.Submit
				spec.ID = model.JobID(fmt.Sprint("s", len(w.ids)))
				spec.Name, step.Submit, current[i] = string(spec.ID), &spec, spec.ID
				step.Conduct.Work = cmp.Or(step.Conduct.Work, lastWork)
				w.take(step)
			}
		}
		w.decide()
		w.runUntil(began.Add(streamFor), func() bool { return slices.ContainsFunc(current, ended) || served() })
	}
}

// drain runs until every job has ended that ever could.
func (w *world) drain() {
	w.runUntil(w.now.Add(drainFor), func() bool {
		return w.backend.next() == model.Never && !slices.ContainsFunc(w.live(), w.checker.CouldStart)
	})
	if w.Breach == nil {
		w.Breach = w.checker.Starved(w.live(), w.scheduler)
	}
}
