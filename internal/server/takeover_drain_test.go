package server

import (
	"maps"
	"slices"
	"testing"
	"time"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
)

// sequel plays the rest of the release's story on virtual time, which a server does not have.
type sequel struct {
	t      *testing.T
	engine *engine.Engine
	now    model.Time
	// exits says when each worker that runs will end, and doneAt when each job's present run will.
	exits  map[model.WorkerRef]model.Time
	doneAt map[model.JobID]model.Time
	ended  map[model.JobID]model.State
	// starts and notices hold the times of each job's events, by its name.
	starts, notices map[string][]model.Time
}

const (
	// oldRun is what the jobs that were taken over have yet to run, but for the blockers.
	oldRun = 3 * model.Hour
	// newRun is shorter than minRuntime, so that only the jobs that were taken over are evicted.
	newRun   = 4 * model.Minute
	stopTime = 30 * model.Second
)

// takeOver restores the release's facts after a downtime.
func takeOver(t *testing.T, r *released, downtime model.Duration) *sequel {
	file, err := config.Parse("allot.yaml", []byte(r.configuration))
	must(t, err)
	s := &sequel{
		t: t, now: r.facts.Memory.Now.Add(downtime), exits: map[model.WorkerRef]model.Time{}, doneAt: map[model.JobID]model.Time{},
		ended: map[model.JobID]model.State{}, starts: map[string][]model.Time{}, notices: map[string][]model.Time{},
	}
	for _, j := range r.facts.Jobs {
		left := oldRun
		if j.Spec.Queue == "blockers" {
			left = model.Minute
		}
		for _, w := range j.Workers {
			s.doneAt[j.Spec.ID] = s.now.Add(left)
			s.exits[model.WorkerRef{Job: j.Spec.ID, Slot: w.Slot, Attempt: w.Attempt}] = s.now.Add(left)
		}
	}
	facts := r.facts
	facts.Config, facts.Nodes = file.Config, file.Nodes
	s.engine, err = engine.New(s.now, facts, engine.Options{Served: true, Track: true})
	must(t, err)
	return s
}

func (s *sequel) decide() {
	plan := s.engine.Decide(s.now)
	for _, e := range plan.Events {
		switch {
		case e.State.Ended():
			s.ended[e.ID] = e.State
		case e.State == model.Preempting:
			s.notices[e.Job] = append(s.notices[e.Job], s.now)
		}
	}
	for _, a := range plan.Actions {
		at, runs := s.exits[a.Worker]
		job, _ := s.engine.Job(a.Worker.Job)
		switch {
		case runs != (a.Verb == model.Stop):
			s.t.Fatalf("%s of a worker of %s, which runs: %t", a.Verb, job.Spec.Name, runs)
		case runs:
			s.exits[a.Worker], s.doneAt[job.Spec.ID] = min(at, s.now.Add(stopTime)), 0
		default:
			if s.doneAt[job.Spec.ID] <= s.now {
				s.doneAt[job.Spec.ID], s.starts[job.Spec.Name] = s.now.Add(newRun), append(s.starts[job.Spec.Name], s.now)
			}
			s.exits[a.Worker] = s.doneAt[job.Spec.ID]
			s.engine.Report(s.now, model.Report{Worker: a.Worker, Outcome: model.Started})
		}
	}
	for _, n := range s.engine.Nodes() {
		for name, used := range n.Used {
			if used > n.Allocatable[name] {
				s.t.Fatalf("%s is overbooked: %+v", n.Node.Name, n)
			}
		}
	}
}

// drain plays until so many jobs have ended.
func (s *sequel) drain(jobs int) {
	for s.decide(); len(s.ended) < jobs; s.decide() {
		next := slices.Min(append(slices.Collect(maps.Values(s.exits)), s.engine.NextWake()))
		if s.now = max(s.now, next); s.now.Clock().Month() > time.February || s.now == model.Never {
			s.t.Fatalf("these never end: %+v", s.engine.Facts().Jobs)
		}
		for _, j := range s.engine.Facts().Jobs {
			for _, w := range j.Workers {
				ref := model.WorkerRef{Job: j.Spec.ID, Slot: w.Slot, Attempt: w.Attempt}
				if at, runs := s.exits[ref]; runs && at <= s.now {
					delete(s.exits, ref)
					s.engine.Report(s.now, model.Report{Worker: ref, Outcome: model.Exited})
				}
			}
		}
	}
}

func TestTakeoverDrainsAllWork(t *testing.T) {
	t.Parallel()
	for _, downtime := range []model.Duration{0, 10 * model.Minute, 2 * model.Day} {
		t.Run("after "+downtime.String(), func(t *testing.T) {
			r := openRelease(t)
			s := takeOver(t, r, downtime)
			began := s.now
			must(t, s.engine.Resume(s.now, r.jobs["suspended"].Spec.ID, ""))
			s.drain(len(r.facts.Jobs))
			for _, j := range r.facts.Jobs {
				if s.ended[j.Spec.ID] != model.Succeeded {
					t.Errorf("%s ended %s", j.Spec.Name, s.ended[j.Spec.ID])
				}
				// Loans may be recalled. Nobody else is in the way of a job that may evict it.
				mayLose := len(j.LentBy) > 0 || j.Spec.Queue == "young" || j.State == model.Preempting
				if name := j.Spec.Name; len(j.Workers) > 0 && !mayLose && len(s.starts[name])+len(s.notices[name]) > 0 {
					t.Errorf("%s got notices at %v, and started again at %v", name, s.notices[name], s.starts[name])
				}
			}
			s.keepsClaims(r, began)
			s.keepsOrder(r, began)
		})
	}
}

func (s *sequel) first(name string) model.Time {
	if len(s.starts[name]) == 0 {
		s.t.Fatalf("%s never started", name)
	}
	return s.starts[name][0]
}

func (s *sequel) keepsClaims(r *released, began model.Time) {
	if late := s.first("taker").Sub(began); late != stopTime {
		s.t.Errorf("the taker started after %s, and its victim left after %s", late, stopTime)
	}
	ofAge := max(r.jobs["doomed-1"].Started.Add(30*model.Minute), began)
	if late := s.first("claimant").Sub(ofAge); late < stopTime-model.Second || late > stopTime {
		s.t.Errorf("the claimant started %s after its victims came of age", late)
	}
	if at := s.first("reserves-first"); at > began.Add(oldRun).Add(stopTime) || at > s.first("reserves-second") {
		s.t.Errorf("the older reservation was met after %s, and the younger after %s", at.Sub(began), s.first("reserves-second").Sub(began))
	}
}

func (s *sequel) keepsOrder(r *released, began model.Time) {
	if s.first("aged") > s.first("fresh") {
		s.t.Error("a job of low priority has lost its age")
	}
	// After a long downtime the heavy borrower has waited long enough to reserve.
	if began.Sub(r.facts.Memory.Now) < 20*model.Minute && s.first("light-next") > s.first("heavy-next") {
		s.t.Error("past use is forgotten: the heavy borrower went first")
	}
	for name, want := range map[string]model.Time{
		"dependent":   began.Add(oldRun),
		"sweep":       max(r.facts.Memory.Overrides[0].Until, began),
		"over-budget": model.TimeOf(time.Date(2100, time.February, 1, 0, 0, 0, 0, time.UTC)),
	} {
		if at := s.first(name); at != want {
			s.t.Errorf("%s started after %s, and not %s", name, at.Sub(began), want.Sub(began))
		}
	}
}
