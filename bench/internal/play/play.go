// Package play holds what the benchmarks that go through the simulator share.
package play

import (
	"context"
	"errors"
	"fmt"
	"time"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sim"
)

// Runner is sim.Run or sim.RunStatic.
type Runner func(context.Context, *config.File, sim.Options) (*sim.Result, error)

// Timed plays a scenario, and gives up after limit.
func Timed(run Runner, file *config.File, limit time.Duration) (*sim.Result, measure.Span, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	elapsed, ended := measure.Start(), 0
	result, err := run(ctx, file, sim.Options{OnProgress: func(count, _ int) { ended = count }})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("only %d of %d jobs ended within -limit %s", ended, len(file.Jobs), limit)
	}
	return result, elapsed(), err
}

// WithoutCheckpoints makes every job of a scenario lose its work when it is evicted.
func WithoutCheckpoints(file *config.File) {
	for i := range file.Jobs {
		file.Jobs[i].Spec.Checkpoint = false
	}
}

// GPUs returns what a job holds with all its workers.
func GPUs(spec *model.JobSpec) (gpus resource.Amount) {
	for _, g := range spec.Groups {
		gpus += resource.Amount(g.Count) * g.Shape.Resources[resource.GPU]
	}
	return gpus
}

// Destroyed returns the GPU time held beyond the jobs' work, over that work.
// Unfinished work would make it look small, so every job must have succeeded.
func Destroyed(file *config.File, result *sim.Result) (float64, error) {
	if result.Total.Succeeded != len(file.Jobs) {
		return 0, fmt.Errorf("only %d of %d jobs succeeded, and the run ended %s", result.Total.Succeeded, len(file.Jobs), result.Ending)
	}
	var work model.GPUTime
	for i := range file.Jobs {
		work += model.GPUTimeOf(GPUs(&file.Jobs[i].Spec), file.Jobs[i].Runtime)
	}
	return float64(result.Total.Allocated-work) / float64(work), nil
}
