package sim

import (
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
)

const (
	// mostSteps bounds the series of a run. Its steps grow as the run goes on.
	mostSteps = 400
	// Shares and nodes are read after each of the first exactReadings instants, and then readingsPerStep times a step,
	// since a reading visits every queue and node.
	exactReadings   = 5000
	readingsPerStep = 16
)

// recorder takes the figures that a server would.
type recorder struct {
	*report.Meter
	spans    []*report.Span
	cut      model.Time
	step     model.Duration
	readings int
}

func newRecorder() *recorder { return &recorder{Meter: report.NewMeter(0), step: model.Second} }

func (w *world) measure(e *model.Event) {
	var terms report.Terms
	if e.State == model.Preempting {
		record, _ := w.engine.Job(e.ID)
		terms = report.TermsOf(&record)
	}
	w.recorder.Add(e, terms)
}

// measureSince accounts for the time since the last instant, in which nothing changed.
func (w *world) measureSince(last model.Time) {
	r := w.recorder
	if grid := model.Time(r.step / readingsPerStep); r.readings < exactReadings || last/grid != w.now/grid {
		var room report.Room
		room.Add(w.engine.Nodes())
		r.SetRoom(last, room)
		r.SetQueues(last, w.engine.Queues(last))
		r.readings++
	}
	if step := report.StepFor(model.Duration(w.now), mostSteps); step > r.step {
		r.spans, r.step = report.Coarsen(r.spans, step), step
	}
	for next := r.cut.Floor(r.step).Add(r.step); next < w.now; next = next.Add(r.step) {
		r.spans, r.cut = append(r.spans, r.Cut(next)), next
	}
}

func (r *recorder) figures(end model.Time, queues []model.Queue) (*report.Usage, *report.Series) {
	view, past := report.View{Queues: queues}, r.spans[:len(r.spans):len(r.spans)]
	return report.Join(append(past, r.PeekAll(end))).Usage(view), report.SeriesOf(report.Coarsen(append(past, r.Peek(end)), r.step), view)
}
