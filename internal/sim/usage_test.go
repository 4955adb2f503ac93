package sim

import (
	"math"
	"testing"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
)

func measured(t *testing.T, scenario string) *Result {
	t.Helper()
	file, err := config.Parse("scenario", []byte(scenario))
	if err != nil {
		t.Fatal(err)
	}
	result, err := Run(t.Context(), file, Options{Usage: true})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestUsageAgreesWithTheLedger(t *testing.T) {
	r := measured(t, `
policy: {minRuntime: 30m, grace: 6m}
queues: [{name: a, guarantee: {gpu: 4}}, {name: b, guarantee: {gpu: 4}}]
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: a, queue: a, count: 2, gpu: 4, runtime: 2h, checkpoint: false, stopTime: 1h}
  - {name: b, queue: b, gpu: 4, at: 12m, runtime: 24m}
`)
	// b is entitled to 4 GPUs from minute 12 to 60, and has them from 36. The victim loses its 36 minutes.
	a, b := r.Usage.Queues[0], r.Usage.Queues[1]
	if *b.FairnessRatio != 0.5 || b.Wait.Max.Duration() != 24*model.Minute || a.Lost != 2.4 || a.Killed != 1 {
		t.Errorf("a: %+v\nb: %+v", a, b)
	}
	if total := r.Usage.Total; total.Allocated != r.Total.Allocated.Hours() || total.Borrowed != r.Total.Borrowed.Hours() ||
		total.Lost != r.Total.Lost.Hours() || total.Evictions != r.Total.Evictions || math.Abs(total.Allocation-r.Total.Allocation) > 1e-12 {
		t.Errorf("the meter has %+v, and the ledger %+v", total, r.Total)
	}
	if times := r.Series.Times; len(times) != 360 || times[359] != r.End || r.Series.Allocated[0] != 8 {
		t.Errorf("3 hours gave the steps %v", times)
	}
}

func TestASuspendedJobIsNotInLine(t *testing.T) {
	r := measured(t, `
nodes: [{name: n, gpu: 1}]
jobs: [{name: j, gpu: 1, runtime: 2h}]
events: [{at: 1h, suspend: j}, {at: 5h, resume: j}]
`)
	if total := r.Usage.Total; total.Wait.Max != 0 || total.Wait.Count != 2 || total.LongestStarvation != 0 || total.NoticeToExit.Count != 1 {
		t.Errorf("got %+v", total)
	}
}
