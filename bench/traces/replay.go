package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"allot.dev/allot/bench/internal/measure"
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

func (b benchmark) replayTo(out io.Writer, t *trace, s settings) error {
	elapsed := measure.Start()
	file, err := t.load(b.name, s.policy)
	if err != nil {
		return err
	}
	loading, elapsed := elapsed(), measure.Start()
	result, err := sim.Run(context.Background(), file, sim.Options{})
	if err != nil {
		return err
	}
	replay := elapsed()

	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(figure, value, target string, met bool) {
		if target != "" {
			target += "\t" + measure.Verdict(met)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", figure, value, target)
	}
	atMost := func(figure string, seconds, target float64) {
		row(figure, fmt.Sprintf("%.0f s", seconds), fmt.Sprintf("at most %.0f s", target), seconds <= target)
	}
	total, large := &result.Total, result.Ledger.Sum(result.End, t.large(result.Ledger))
	row("jobs that succeeded", fmt.Sprint(total.Succeeded), "all", total.Succeeded == len(t.jobs))
	atMost("mean wait", meanWait(total), b.meanWait)
	atMost("mean wait, 8 GPUs and more", meanWait(&large), b.largeWait)
	row("GPU time lost", fmt.Sprintf("%.3f%% in %d evictions", 100*total.LostShare(), total.Evictions), "under 0.5%", total.LostShare() < lostShare)

	var static *sim.Result
	if !s.noBaseline {
		if static, err = sim.RunStatic(context.Background(), file, sim.Options{}); err != nil {
			return err
		}
		queue, excess := worstQueue(result, static)
		row("worst queue against itself alone", fmt.Sprintf("%+.0f s (%s)", excess, queue), "at most +60 s", excess <= worstQueueSeconds)
		off := meanWait(&static.Total)/b.baseline - 1
		row("mean wait, each queue alone in FIFO", fmt.Sprintf("%.0f s (%+.1f%%)", meanWait(&static.Total), 100*off),
			fmt.Sprintf("within 3%% of %.0f s", b.baseline), math.Abs(off) <= baselineTolerance && static.Total.Succeeded == len(t.jobs))
	}
	target := ""
	if b.replay > 0 {
		target = fmt.Sprintf("under %s", b.replay)
	}
	row("replay", fmt.Sprintf("%.2f s (CPU %.2f s)", replay.Wall.Seconds(), replay.CPU.Seconds()), target, replay.Wall < b.replay)
	row("reading the scenario", fmt.Sprintf("%.2f s (CPU %.2f s)", loading.Wall.Seconds(), loading.CPU.Seconds()), "", true)
	row("p50, p95 and longest wait", fmt.Sprintf("%s, %s, %s", total.Wait.P50.Duration().Rough(), total.Wait.P95.Duration().Rough(), total.Wait.Max.Duration().Rough()), "", true)
	if static != nil && b.jobByJob {
		row("baseline waits equal to the published", fmt.Sprintf("%.1f%% of jobs", 100*t.agreement(static)), "", true)
	}
	if s.queues {
		printQueues(table, result, static)
	}
	fmt.Fprintln(table)
	return table.Flush()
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

// agreement is the part of the jobs whose wait in the baseline is the published one.
func (t *trace) agreement(static *sim.Result) float64 {
	equal := 0
	for _, j := range t.jobs {
		if static.Ledger.Job(model.JobID(j.name)).Wait(static.End) == j.published {
			equal++
		}
	}
	return float64(equal) / float64(max(len(t.jobs), 1))
}
