package alert

import (
	"fmt"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/wire"
)

// A window of fairness slides in so many steps.
const windowSteps = 24

// shares is what a queue received and was entitled to, in an unbroken time of demand.
type shares struct {
	since  model.Time
	steps  []shareStep
	raised bool
}

type shareStep struct {
	from, to           model.Time
	received, entitled model.GPUTime
}

// NoteSpan takes each span in turn. window is the threshold fairnessFor.
func (j *Judge) NoteSpan(span *report.Span, window model.Duration) {
	before := j.shares
	j.shares = map[model.QueuePath]*shares{}
	for a, t := range span.Tallies {
		if t.Entitled == 0 || window == model.Forever {
			continue
		}
		h := before[a.Queue]
		if h == nil {
			h = &shares{since: span.From}
		}
		h.steps = slices.DeleteFunc(h.steps, func(s shareStep) bool { return span.To.Sub(s.to) >= window })
		if len(h.steps) == 0 || span.From.Sub(h.steps[len(h.steps)-1].from) >= window/windowSteps {
			h.steps = append(h.steps, shareStep{from: span.From})
		}
		last := &h.steps[len(h.steps)-1]
		last.to, last.received, last.entitled = span.To, last.received+t.Received, last.entitled+t.Entitled
		j.shares[a.Queue] = h
	}
}

func (h *shares) ratio() float64 {
	var sum report.Tally
	for _, s := range h.steps {
		sum.Received, sum.Entitled = sum.Received+s.received, sum.Entitled+s.entitled
	}
	return *sum.FairnessRatio()
}

// fairness names the leaves that get too little and, while there are such, those that get too much.
// To take more than one's share is no fault while nobody lacks it.
func (j *Judge) fairness(s *Scene) []wire.Alert {
	window, tolerance := *s.Thresholds.FairnessFor, s.Thresholds.Fairness.Float()
	var short, over []wire.Alert
	for i := range s.Queues {
		q, h := &s.Queues[i], j.shares[s.Queues[i].Path]
		if !q.Leaf || h == nil || s.Now < h.since.Add(window) {
			continue
		}
		ratio, allowed := h.ratio(), tolerance
		if h.raised { // So that a ratio near the threshold does not come and go.
			allowed *= 0.9
		}
		raise := func(advice string) wire.Alert {
			return wire.Alert{Kind: wire.AlertFairness, Queue: q.Path, Message: fmt.Sprintf(
				"queue %s has had %.2f times its fair share in the last %s, outside 1 ± %g; %s", q.Path, ratio, window, tolerance, advice)}
		}
		switch h.raised = true; {
		case ratio < 1-allowed && s.lacksRoom(q):
			short = append(short, raise("'allot why' says what blocks one of its jobs"))
		case ratio > 1+allowed:
			over = append(over, raise("checkpoints, a time limit or policy.rebalance: true would hand its GPUs on sooner"))
		default:
			h.raised = false
		}
	}
	if len(short) == 0 {
		return nil
	}
	return append(short, over...)
}
