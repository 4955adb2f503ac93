package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"
	"time"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/sim"
)

// The targets that all traces share.
const (
	baselineTolerance = 0.03
	worstQueueSeconds = 60
	lostShare         = 0.005
	largeGPUs         = 8
)

func meanWait(f *report.Figures) float64 { return f.Wait.Mean.Duration().Seconds() }

// sheet is the table of one trace's figures.
type sheet struct {
	benchmark
	*trace
	table *tabwriter.Writer
}

func (s *sheet) note(figure, value string) { fmt.Fprintf(s.table, "  %s\t%s\t\n", figure, value) }

func (s *sheet) judge(figure, value, target string, met bool) {
	fmt.Fprintf(s.table, "  %s\t%s\t%s\t%s\n", figure, value, target, measure.Verdict(met))
}

func describeSpan(span measure.Span) string {
	return fmt.Sprintf("%.2f s (CPU %.2f s)", span.Wall.Seconds(), span.CPU.Seconds())
}

type runner func(context.Context, *config.File, sim.Options) (*sim.Result, error)

func timed(run runner, file *config.File, limit time.Duration) (*sim.Result, measure.Span, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	elapsed, ended := measure.Start(), 0
	result, err := run(ctx, file, sim.Options{OnProgress: func(count, _ int) { ended = count }})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("only %d of %d jobs ended within -limit %s", ended, len(file.Jobs), limit)
	}
	return result, elapsed(), err
}

func (b benchmark) replayTo(out io.Writer, t *trace, options settings) error {
	file, err := t.load(b.name, options.policy)
	if err != nil {
		return err
	}
	s := sheet{b, t, tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)}
	var shared, static *sim.Result
	var took measure.Span
	if !options.onlyBaseline {
		if shared, took, err = timed(sim.Run, file, options.limit); err != nil {
			return err
		}
		s.shared(shared, took)
	}
	if !options.noBaseline {
		if static, took, err = timed(sim.RunStatic, file, options.limit); err != nil {
			return err
		}
		s.static(static, shared, took)
	}
	if options.queues && shared != nil {
		printQueues(s.table, shared, static)
	}
	fmt.Fprintln(s.table)
	return s.table.Flush()
}

func (s *sheet) shared(result *sim.Result, took measure.Span) {
	atMost := func(figure string, seconds, target float64) {
		s.judge(figure, fmt.Sprintf("%.0f s", seconds), fmt.Sprintf("at most %.0f s", target), seconds <= target)
	}
	total, large := &result.Total, result.Ledger.Sum(result.End, s.large(result.Ledger))
	s.judge("jobs that succeeded", fmt.Sprint(total.Succeeded), "all", total.Succeeded == len(s.jobs))
	atMost("mean wait", meanWait(total), s.meanWait)
	atMost("mean wait, 8 GPUs and more", meanWait(&large), s.largeWait)
	s.judge("GPU time lost", fmt.Sprintf("%.3f%% in %d evictions", 100*total.LostShare(), total.Evictions), "under 0.5%", total.LostShare() < lostShare)
	if s.replay > 0 {
		s.judge("replay", describeSpan(took), fmt.Sprintf("under %s", s.replay), took.Wall < s.replay)
	} else {
		s.note("replay", describeSpan(took))
	}
	s.note("p50, p95 and longest wait", fmt.Sprintf("%s, %s, %s", total.Wait.P50.Duration().Rough(), total.Wait.P95.Duration().Rough(), total.Wait.Max.Duration().Rough()))
}

func (s *sheet) static(static, shared *sim.Result, took measure.Span) {
	if shared != nil {
		queue, excess := worstQueue(shared, static)
		s.judge("worst queue against itself alone", fmt.Sprintf("%+.0f s (%s)", excess, queue), "at most +60 s", excess <= worstQueueSeconds)
	}
	off := meanWait(&static.Total)/s.baseline - 1
	s.judge("baseline: mean wait", fmt.Sprintf("%.0f s (%+.1f%%)", meanWait(&static.Total), 100*off),
		fmt.Sprintf("within 3%% of %.0f s", s.baseline), math.Abs(off) <= baselineTolerance && static.Total.Succeeded == len(s.jobs))
	if s.jobByJob {
		s.note("baseline: waits as published", fmt.Sprintf("%d of %d jobs", s.agreeing(static), len(s.jobs)))
	}
	s.note("baseline: replay", describeSpan(took))
}

func printQueues(table io.Writer, result, static *sim.Result) {
	fmt.Fprintln(table, "\n  queue\tjobs\tmean wait\tevictions\talone")
	for i := range result.Queues {
		q, alone := &result.Queues[i], ""
		if static != nil {
			alone = fmt.Sprintf("%.0f s", meanWait(&static.Queues[i].Figures))
		}
		fmt.Fprintf(table, "  %s\t%d\t%.0f s\t%d\t%s\n", q.Queue, q.Jobs, meanWait(&q.Figures), q.Evictions, alone)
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
