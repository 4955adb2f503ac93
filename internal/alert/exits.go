package alert

import (
	"fmt"
	"maps"
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/wire"
)

const (
	// exitLingers is how long a slow exit is shown, unless the job does better before.
	exitLingers = model.Hour
	// mostJobsNamed bounds the alerts of one kind about single jobs.
	mostJobsNamed = 100
	// Without a threshold, a storm is smallestStorm evictions, or a tenth of the running jobs if that is more.
	smallestStorm = 20
)

// NoteExit takes each job that has left after a notice.
func (j *Judge) NoteExit(exit report.Exit, thresholds *config.Alerts) {
	if exit.Cause.Evicts() && *thresholds.EvictionsIn != model.Forever {
		j.evictions = append(j.evictions, exit.At)
	}
	delete(j.slowExits, exit.Job)
	if isSlow(exit, *thresholds.Checkpoint) && len(j.slowExits) < mostJobsNamed {
		if j.slowExits == nil {
			j.slowExits = map[model.JobID]report.Exit{}
		}
		j.slowExits[exit.Job] = exit
	}
}

func isSlow(exit report.Exit, limit model.Duration) bool {
	return limit != model.Forever && (exit.Killed || exit.Took > limit)
}

func (j *Judge) checkpoints(s *Scene) (alerts []wire.Alert) {
	limit := *s.Thresholds.Checkpoint
	maps.DeleteFunc(j.slowExits, func(_ model.JobID, e report.Exit) bool { return s.Now.Sub(e.At) >= exitLingers || !isSlow(e, limit) })
	for _, id := range slices.Sorted(maps.Keys(j.slowExits)) {
		e := j.slowExits[id]
		message := fmt.Sprintf("job %s took %s from its notice to its exit, longer than %s; have it save less, or to faster storage", id, e.Took.Rough(), limit)
		if e.Killed {
			message = fmt.Sprintf("job %s was killed %s after its notice, and may have saved nothing; have it exit on the signal, or raise grace", id, e.Took.Rough())
		}
		alerts = append(alerts, wire.Alert{Kind: wire.AlertCheckpoint, Since: e.At, Job: id, Queue: e.Queue, User: e.User, Message: message})
	}
	return alerts
}

func (j *Judge) storm(s *Scene) []wire.Alert {
	window, running := *s.Thresholds.EvictionsIn, 0
	j.evictions = slices.DeleteFunc(j.evictions, func(at model.Time) bool { return window == model.Forever || s.Now.Sub(at) >= window })
	for i := range s.Queues {
		if s.Queues[i].Leaf {
			running += s.Queues[i].Running
		}
	}
	storm := model.Value(s.Thresholds.Evictions, max(smallestStorm, running/10))
	if len(j.evictions) < storm {
		return nil
	}
	return []wire.Alert{{Kind: wire.AlertEvictionStorm, Message: fmt.Sprintf(
		"evictions in the last %s: %d, and %d make a storm; 'allot audit' gives their causes, and a longer minRuntime slows them",
		window, len(j.evictions), storm)}}
}

// stopping is a job with a worker that was told to go.
type stopping struct {
	queue  model.QueuePath
	user   model.User
	node   model.NodeName
	killAt model.Time
}

// NoteJob takes the record of each job that has changed.
func (j *Judge) NoteJob(record *model.JobRecord) {
	delete(j.stopping, record.Spec.ID)
	for i := range record.Workers {
		w := &record.Workers[i]
		if w.Stopping == nil || w.Stopping.Gone {
			continue
		}
		if j.stopping == nil {
			j.stopping = map[model.JobID]stopping{}
		}
		if first, ok := j.stopping[record.Spec.ID]; !ok || w.Stopping.KillAt < first.killAt {
			j.stopping[record.Spec.ID] = stopping{record.Spec.Queue, record.Spec.User, w.Placement.Node, w.Stopping.KillAt}
		}
	}
}

func (j *Judge) notReleased(s *Scene) (alerts []wire.Alert) {
	for _, id := range slices.Sorted(maps.Keys(j.stopping)) {
		if w := j.stopping[id]; s.Now > w.killAt.Add(*s.Thresholds.ReleaseWithin) && len(alerts) < mostJobsNamed {
			alerts = append(alerts, wire.Alert{Kind: wire.AlertNotReleased, Since: w.killAt, Job: id, Queue: w.queue, User: w.user, Node: w.node,
				Message: fmt.Sprintf("job %s still holds room on %s, %s after it was to be killed; look there for a hung process or driver",
					id, w.node, s.Now.Sub(w.killAt).Rough())})
		}
	}
	return alerts
}
