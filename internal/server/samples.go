package server

import (
	"context"
	"maps"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/wire"
)

// samples gives the caller's jobs one by one, and all others as a total for each queue.
func (s *Server) samples(ctx context.Context, _ *struct{}) (*wire.Usage, error) {
	meter, ok := s.backend.(Meter)
	if !ok {
		return nil, unsupported("measure what jobs use")
	}
	usage := meter.Usage()
	shown, totals := []wire.JobUsage{}, map[model.QueuePath]wire.JobUsage{}
	err := s.loop.Read(ctx, func(t Turn) {
		for _, u := range usage.Jobs {
			job, ok := t.Job(u.ID)
			if !ok {
				continue
			}
			u.Name, u.Queue, u.User, u.Holds = job.Spec.Name, job.Spec.Queue, job.Spec.User, nil
			for _, w := range job.Workers {
				u.Holds = sum(u.Holds, w.Placement.Resources)
			}
			if callerOf(ctx).sees(&job.Spec) {
				shown = append(shown, u)
				continue
			}
			total := totals[u.Queue]
			totals[u.Queue] = wire.JobUsage{Queue: u.Queue, Holds: sum(total.Holds, u.Holds), Now: sum(total.Now, u.Now), Average: sum(total.Average, u.Average)}
		}
	})
	if err != nil {
		return nil, err
	}
	for _, queue := range slices.Sorted(maps.Keys(totals)) {
		shown = append(shown, totals[queue])
	}
	return &wire.Usage{At: usage.At, Jobs: shown, Cards: append([]wire.CardUsage{}, usage.Cards...)}, nil
}

// sum adds more to total, which it may change.
func sum(total, more resource.List) resource.List {
	if total == nil {
		return maps.Clone(more)
	}
	for name, amount := range more {
		total[name] = total[name].Plus(amount)
	}
	return total
}
