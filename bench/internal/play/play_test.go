package play

import (
	"math"
	"testing"
	"time"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/sim"
)

// The guest holds 8 GPUs for an hour before it is evicted. The two jobs have 8×3 and 4×4 GPU-hours of work.
const eviction = `
nodes: [{name: n, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 8}}, {name: guest}]
jobs:
  - {name: g, queue: guest, workers: 2, gpu: 4, runtime: 3h}
  - {name: o, queue: owner, gpu: 4, at: 1h, runtime: 4h}
`

func destroyed(t *testing.T, scenario string, checkpoints bool) (float64, error) {
	t.Helper()
	file, err := config.Parse("", []byte(scenario))
	if err != nil {
		t.Fatal(err)
	}
	if !checkpoints {
		WithoutCheckpoints(file)
	}
	result, _, err := Timed(sim.Run, file, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return Destroyed(file, result)
}

func TestDestroyedIsWhatWasHeldBeyondTheWork(t *testing.T) {
	for checkpoints, want := range map[bool]float64{true: 0, false: 8.0 / 40} {
		if got, err := destroyed(t, eviction, checkpoints); err != nil || math.Abs(got-want) > 1e-9 {
			t.Errorf("checkpoints %t: got %v, %v; want %v", checkpoints, got, err, want)
		}
	}
}

func TestUnfinishedWorkGivesNoFigure(t *testing.T) {
	if got, err := destroyed(t, eviction+"until: 2h\n", false); err == nil {
		t.Errorf("got %v", got)
	}
}
