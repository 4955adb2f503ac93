package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/store"
	"allot.dev/allot/internal/wire"
)

const (
	// trailingPause is how long a trailing store gathers changes between commits.
	trailingPause = 250 * time.Millisecond
	retryPause    = time.Second
	// MaxUnstoredEvents is the most audit records that are kept while the store fails. Later ones are counted and dropped.
	MaxUnstoredEvents = 200_000
)

// waiter is a caller whose change has been applied, and who gets err once it is settled.
type waiter struct {
	done    chan error
	err     error
	durable bool
}

// group is the decisions that one commit stores.
type group struct {
	commit store.Commit
	// places says where in commit.Jobs the record of a job is, until it has ended.
	places    map[model.JobID]int
	batches   []Batch
	waiters   []waiter
	submitted []model.JobID
}

func (g *group) merge(c *store.Commit) {
	for _, job := range c.Jobs {
		place, ok := g.places[job.Spec.ID]
		if !ok {
			place, g.commit.Jobs = len(g.commit.Jobs), append(g.commit.Jobs, job)
		}
		g.commit.Jobs[place], g.places[job.Spec.ID] = job, place
		if job.State.Ended() {
			delete(g.places, job.Spec.ID)
		}
	}
	for _, record := range c.Queues {
		same := func(r model.QueueRecord) bool {
			return r.Queue == record.Queue && r.User == record.User && r.OfUser == record.OfUser
		}
		if i := slices.IndexFunc(g.commit.Queues, same); i >= 0 {
			g.commit.Queues[i] = record
		} else {
			g.commit.Queues = append(g.commit.Queues, record)
		}
	}
	maps.Copy(g.commit.Launches, c.Launches)
	g.commit.Events = append(g.commit.Events, c.Events...)
	g.commit.Spent = append(g.commit.Spent, c.Spent...)
	g.commit.Notices = append(g.commit.Notices, c.Notices...)
	g.commit.Memory = cmp.Or(c.Memory, g.commit.Memory)
	g.commit.Registry = cmp.Or(c.Registry, g.commit.Registry)
	g.commit.LastID = max(c.LastID, g.commit.LastID)
}

func newGroup() *group {
	return &group{places: map[model.JobID]int{}, commit: store.Commit{Launches: map[model.JobID]*wire.Launch{}}}
}

// journal stores decisions in groups, and has the back end act on each once it is stored.
// It belongs to the loop's goroutine. While one group is written, the next fills.
type journal struct {
	store    *store.Store
	backend  Backend
	state    *state
	alerts   *alerts
	log      *slog.Logger
	trailing bool
	// stored is told of each commit that succeeded.
	stored func(*store.Commit)

	open, writing *group
	results       chan error
	pause         *time.Timer
	paused        bool
	// failure is the error of the last commit.
	failure error
	dropped int
}

// add takes one turn's decision.
func (j *journal) add(d decision, waiting []waiter, now model.Time) {
	if room := max(MaxUnstoredEvents-len(j.open.commit.Events), 0); j.failure != nil && len(d.commit.Events) > room {
		j.dropped += len(d.commit.Events) - room
		d.commit.Events = d.commit.Events[:room]
	}
	j.open.merge(&d.commit)
	j.open.submitted = append(j.open.submitted, d.submitted...)
	if len(d.batch.Actions)+len(d.batch.Events)+len(d.batch.Jobs) > 0 {
		if j.trailing {
			j.backend.Act(d.batch)
		} else {
			j.open.batches = append(j.open.batches, d.batch)
		}
	}
	for _, w := range waiting {
		if j.trailing && !w.durable {
			w.done <- w.err
		} else {
			j.open.waiters = append(j.open.waiters, w)
		}
	}
	if j.failure != nil {
		j.getBy(now)
	}
}

// commit begins to write the open group, if it is time to.
func (j *journal) commit() {
	hurry := len(j.open.waiters) > 0
	if j.writing != nil || (j.paused && !hurry) {
		return
	}
	if j.open.commit.Empty() {
		j.finish(j.open)
		j.open.batches, j.open.waiters = nil, nil
		return
	}
	j.writing, j.open = j.open, newGroup()
	go func(c *store.Commit) { j.results <- j.store.Commit(context.Background(), c) }(&j.writing.commit)
}

// settle takes the result of a commit.
func (j *journal) settle(err error, now model.Time) {
	written := j.writing
	j.writing = nil
	if err != nil {
		j.fail(written, err, now)
		return
	}
	if j.failure != nil {
		j.log.Info("the database takes changes again")
		j.alerts.set("store", nil)
	}
	if j.dropped > 0 {
		j.state.audit(model.Event{Time: now, Topic: model.TopicWarning,
			Message: fmt.Sprintf("%d audit records were dropped while the database failed", j.dropped)})
		j.state.dirty = true
	}
	j.failure, j.dropped = nil, 0
	j.finish(written)
	j.stored(&written.commit)
	if j.trailing {
		j.rest(trailingPause)
	}
}

func (j *journal) finish(g *group) {
	for _, batch := range g.batches {
		j.backend.Act(batch)
	}
	for _, w := range g.waiters {
		w.done <- w.err
	}
}

func (j *journal) rest(pause time.Duration) {
	j.paused = true
	j.pause.Reset(pause)
}

// fail keeps a group that could not be stored, to try it again with all that follows.
func (j *journal) fail(g *group, err error, now model.Time) {
	if j.failure == nil {
		j.log.Error("cannot write to the database; running jobs go on, and new work is refused", "cause", err)
	}
	j.failure = err
	j.alerts.set("store", []wire.Alert{{Kind: wire.AlertStorage, Message: fmt.Sprintf(
		"the database cannot be written (%v); running jobs go on, and new work is refused until it can", err)}})
	g.merge(&j.open.commit)
	g.batches = append(g.batches, j.open.batches...)
	g.waiters = append(g.waiters, j.open.waiters...)
	g.submitted = append(g.submitted, j.open.submitted...)
	j.open = g
	j.getBy(now)
	j.rest(retryPause)
}

// getBy does what can be done while the store fails. Nothing starts, since after a crash it would start again.
// A job that is cancelled or out of time still stops: it may be what fills the disk.
func (j *journal) getBy(now model.Time) {
	g := j.open
	withdrawn := map[model.JobID]bool{}
	if !j.trailing {
		for _, id := range g.submitted {
			withdrawn[id] = true
			j.state.withdraw(now, id, "the server could not record it")
		}
	}
	for i, batch := range g.batches {
		var held, urgent []model.Action
		for _, action := range batch.Actions {
			if withdrawn[action.Worker.Job] {
				continue
			}
			ends := action.Verb == model.Stop && (action.Cause == model.CauseCancel || action.Cause == model.CauseTimeLimit)
			if ends && isConfirmed(batch.Jobs[action.Worker.Job], action.Worker) {
				urgent = append(urgent, action)
			} else {
				held = append(held, action)
			}
		}
		if g.batches[i].Actions = held; len(urgent) > 0 {
			j.backend.Act(Batch{Actions: urgent, Jobs: batch.Jobs})
		}
	}
	for _, w := range g.waiters {
		w.done <- cmp.Or(w.err, error(&unrecordedError{j.failure}))
	}
	g.waiters, g.submitted = nil, nil
}

func isConfirmed(job Job, ref model.WorkerRef) bool {
	return slices.ContainsFunc(job.Workers, func(w model.Worker) bool { return w.Slot == ref.Slot && w.Confirmed })
}

// withdraw cancels a job that the back end has not heard of.
func (s *state) withdraw(now model.Time, id model.JobID, message string) {
	record, _ := s.Job(id)
	// The job may have ended already, which is as good.
	_ = s.Halt(now, id, model.Ending{State: model.Cancelled, Cause: model.CauseRefused, Message: message}, 0)
	for _, w := range record.Workers {
		s.Report(now, model.Report{Worker: model.WorkerRef{Job: id, Slot: w.Slot, Attempt: w.Attempt}, Outcome: model.Exited})
	}
	s.dirty = true
}

// close stores all that is left.
func (j *journal) close(now model.Time) error {
	if j.writing != nil {
		j.settle(<-j.results, now)
	}
	if j.state.dirty {
		j.add(j.state.decide(now), nil, now)
	}
	j.paused = false
	if j.commit(); j.writing != nil {
		j.settle(<-j.results, now)
	}
	j.pause.Stop()
	if j.failure != nil {
		return fmt.Errorf("the last changes could not be stored: %w", j.failure)
	}
	return nil
}

// unrecordedError says that a change is in force but is not in the store.
type unrecordedError struct{ cause error }

func (e *unrecordedError) Error() string {
	return fmt.Sprintf("the change is made, but a restart would lose it until the database can be written again (%v)", e.cause)
}
