package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"text/tabwriter"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/bench/internal/play"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/sim"
)

// The targets that all traces share.
const (
	baselineTolerance = 0.03
	lostShare         = 0.005
	largeGPUs         = 8
	owedWait          = 10 * model.Minute
)

func meanWait(f *report.Figures) float64 { return f.Wait.Mean.Duration().Seconds() }

// sheet is the table of one trace's figures.
type sheet struct {
	benchmark
	*trace
	options settings
	table   *tabwriter.Writer
	// static is nil unless the variant alone has been played.
	static *sim.Result
}

func (s *sheet) note(figure, value string) { fmt.Fprintf(s.table, "    %s\t%s\n", figure, value) }

func (s *sheet) judge(figure, value, target string, met bool) {
	fmt.Fprintf(s.table, "    %s\t%s\t%-24s%s\n", figure, value, target, measure.Verdict(met))
}

// atMost prints a figure, and judges it unless the target is 0.
func (s *sheet) atMost(figure, format string, value, target float64) {
	if target == 0 {
		s.note(figure, fmt.Sprintf(format, value))
		return
	}
	s.judge(figure, fmt.Sprintf(format, value), "at most "+fmt.Sprintf(format, target), value <= target)
}

func (s *sheet) print(v variant, r replay) {
	fmt.Fprintf(s.table, "  %s\n", v)
	s.judge("jobs that succeeded", fmt.Sprint(r.Total.Succeeded), "all", r.Total.Succeeded == len(s.jobs))
	switch v {
	case alone:
		s.baselineRows(r)
	case byDefault:
		s.waitRows(r, s.meanWait, s.largeWait)
		s.lostRow(r)
		s.guaranteeRows(r)
	case turns:
		s.waitRows(r, s.turnsWait, 0)
		s.lostRow(r)
		s.guaranteeRows(r)
	case unsaved:
		s.waitRows(r, 0, 0)
		if destroyed, err := play.Destroyed(r.file, r.Result); err == nil { // Otherwise the first row has missed.
			s.atMost("GPU time destroyed", "%.2f%%", 100*destroyed, s.destroyedPercent)
		}
		s.note("evictions", fmt.Sprint(r.Total.Evictions))
	}
	took := fmt.Sprintf("%.2f s (CPU %.2f s)", r.took.Wall.Seconds(), r.took.CPU.Seconds())
	if v == byDefault && s.replayTime > 0 {
		s.judge("replay", took, fmt.Sprintf("under %s", s.replayTime), r.took.Wall < s.replayTime)
	} else {
		s.note("replay", took)
	}
	if s.options.queues && v != alone {
		s.queueRows(r)
	}
}

func (s *sheet) baselineRows(r replay) {
	s.static = r.Result
	off := meanWait(&r.Total)/s.baseline - 1
	s.judge("mean wait", fmt.Sprintf("%.0f s (%+.1f%%)", meanWait(&r.Total), 100*off),
		fmt.Sprintf("within 3%% of %.0f s", s.baseline), math.Abs(off) <= baselineTolerance)
	if s.jobByJob {
		s.note("waits as published", fmt.Sprintf("%d of %d jobs", s.agreeing(r.Result), len(s.jobs)))
	}
}

func (s *sheet) waitRows(r replay, target, largeTarget float64) {
	large, all := r.Ledger.Sum(r.End, s.large(r.Ledger)), r.Total.Wait
	s.atMost("mean wait", "%.0f s", meanWait(&r.Total), target)
	s.atMost("mean wait, 8 GPUs and more", "%.0f s", meanWait(&large), largeTarget)
	s.note("p50, p95 and longest wait", fmt.Sprintf("%s, %s, %s", all.P50.Duration().Rough(), all.P95.Duration().Rough(), all.Max.Duration().Rough()))
}

func (s *sheet) lostRow(r replay) {
	share := r.Total.LostShare()
	s.judge("GPU time lost", fmt.Sprintf("%.3f%% in %d evictions", 100*share, r.Total.Evictions), "under 0.5%", share < lostShare)
}

// guaranteeRows judge whether a guarantee is as good as owning the nodes.
func (s *sheet) guaranteeRows(r replay) {
	owed := s.owed(r.Ledger)
	slices.SortStableFunc(owed, func(a, b *report.Job) int { return cmp.Compare(untilStart(b, r.End), untilStart(a, r.End)) })
	late, longest := 0, model.Duration(0)
	for _, j := range owed {
		if longest = max(longest, untilStart(j, r.End)); untilStart(j, r.End) > owedWait {
			late++
		}
	}
	s.judge("start, with room in the guarantee", fmt.Sprintf("longest %s; %d of %d over %s", longest.Rough(), late, len(owed), owedWait), "none over", late == 0)
	for _, j := range owed[:min(uint(late), s.options.late)] {
		s.note("  job "+j.Name, fmt.Sprintf("%s GPUs of %s, from %s for %s", model.Decimal(j.PeakGPUs), j.Queue, model.Duration(j.Submitted), untilStart(j, r.End)))
	}
	if s.static != nil {
		queue, excess := worstQueue(r.Result, s.static)
		s.judge("worst queue against itself alone", fmt.Sprintf("%+.0f s (%s)", excess, queue), "no longer", excess <= 0)
	}
}

func (s *sheet) queueRows(r replay) {
	for i := range r.Queues {
		q := &r.Queues[i]
		text := fmt.Sprintf("%d jobs, %d evictions, mean wait %.0f s", q.Jobs, q.Evictions, meanWait(&q.Figures))
		if s.static != nil {
			text += fmt.Sprintf(", alone %.0f s", meanWait(&s.static.Queues[i].Figures))
		}
		s.note("queue "+string(q.Queue), text)
	}
}

func (t *trace) large(ledger *report.Ledger) (jobs []*report.Job) {
	for _, j := range t.jobs {
		if j.gpus >= largeGPUs {
			jobs = append(jobs, ledger.Job(model.JobID(j.name)))
		}
	}
	return jobs
}

// worstQueue returns the queue that gains least by sharing, and the seconds that sharing adds to its mean wait.
func worstQueue(shared, static *sim.Result) (queue model.QueuePath, excess float64) {
	excess = math.Inf(-1)
	for i := range shared.Queues {
		if more := meanWait(&shared.Queues[i].Figures) - meanWait(&static.Queues[i].Figures); more > excess {
			queue, excess = shared.Queues[i].Queue, more
		}
	}
	return queue, excess
}

// agreeing counts the jobs whose wait in the baseline is the published one.
func (t *trace) agreeing(static *sim.Result) (equal int) {
	for _, j := range t.jobs {
		if static.Ledger.Job(model.JobID(j.name)).Wait(static.End) == j.published {
			equal++
		}
	}
	return equal
}
