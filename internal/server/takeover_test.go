package server

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/store"
	"allot.dev/allot/internal/wire"
)

// release has a database that 3081123 wrote in the midst of its work, its configuration, and the story that led there.
const release = "testdata/release-3081123"

// released is a copy of that database, and what it holds.
type released struct {
	dir, configuration string
	facts              model.Facts
	jobs               map[string]model.JobRecord // by name; of an array, the last
	ended              []store.Job
	events             []model.Event
}

func openRelease(t *testing.T) *released {
	t.Helper()
	r, ctx, all := &released{dir: t.TempDir(), jobs: map[string]model.JobRecord{}}, t.Context(), store.Scope{All: true}
	must(t, os.CopyFS(r.dir, os.DirFS(release)))
	configuration, err := os.ReadFile(filepath.Join(r.dir, "allot.yaml"))
	must(t, err)
	st, err := store.OpenSQLite(ctx, r.dir)
	must(t, err)
	defer st.Close()
	state, err := st.Load(ctx)
	must(t, err)
	r.configuration, r.facts = string(configuration), state.Facts
	for _, j := range r.facts.Jobs {
		r.jobs[j.Spec.Name] = j
	}
	r.ended, _, err = st.Jobs(ctx, store.JobFilter{Scope: all, Ended: true, Limit: 999})
	must(t, err)
	r.events, _, err = st.Events(ctx, store.EventFilter{Scope: all, Limit: 999})
	must(t, err)
	return r
}

// The other tests compare with what is read, so they would not see what the reading loses.
func TestTakeoverReadsEveryKindOfState(t *testing.T) {
	t.Parallel()
	r := openRelease(t)
	if len(r.facts.Jobs) != 33 || len(r.ended) != 7 || len(r.facts.Memory.Overrides) != 2 {
		t.Errorf("got %d jobs, %d that have ended, and %d overrides", len(r.facts.Jobs), len(r.ended), len(r.facts.Memory.Overrides))
	}
	for name, parts := range map[string][]string{
		"covered":         {`"Allocated"`, `"cover":[2]`, `"confirmed":true`},
		"borrower":        {`"Borrowed"`},
		"elastic":         {`"count":4`, `"min":1`, `"index":1`},
		"leaving":         {`"Preempting"`, `"stopping":{"cause":"reclaim"`},
		"taker":           {`"firm":true`, `"node":"reclaim"`},
		"claimant":        {`"firm":true`, `"doomed":["32","33"]`},
		"reserves-first":  {`"holds"`, `"node":"overlap"`},
		"reserves-second": {`"holds"`, `"node":"overlap"`},
		"twice-first":     {`"holds"`, `"node":"twice-1"`},
		"twice-second":    {`"holds"`, `"node":"twice-0"`},
		"on-loan":         {`"lentBy":["18","21"]`},
		"barred":          {`"pushed":51`, `"barred":51`, `"lastEviction"`},
		"suspended":       {`"suspended":true`},
	} {
		record, err := json.Marshal(r.jobs[name])
		must(t, err)
		for _, part := range parts {
			if !strings.Contains(string(record), part) {
				t.Errorf("%s has no %s: %s", name, part, record)
			}
		}
	}
}

func TestTakeoverByAServer(t *testing.T) {
	t.Parallel()
	r, ctx := openRelease(t), t.Context()
	h := start(t, r.dir, r.configuration)

	// The back end ends the victim at once, so its taker starts. Nothing else has cause to change.
	h.await("taker", model.Allocated)
	leaving, taker := r.jobs["leaving"].Spec.ID, r.jobs["taker"].Spec.ID
	for _, was := range r.facts.Jobs {
		id := was.Spec.ID
		job, err := h.Job(ctx, id)
		must(t, err)
		was.Spec.UserGroups = nil // The API leaves them out.
		if job.Submitted != was.Submitted || job.Evictions != was.Evictions || !reflect.DeepEqual(job.Spec, was.Spec) ||
			!slices.Equal(job.Command, []string{"train", job.Name}) {
			t.Errorf("%+v has become %+v", was, job)
		}
		if id == leaving || id == taker {
			continue
		}
		var places []model.Placement
		for _, w := range was.Workers {
			places = append(places, w.Placement)
		}
		if job.State.Running() != was.State.Running() || job.Started != was.Started || job.Since != was.Since || job.Runs != was.Runs ||
			job.Suspended != was.Suspended || !reflect.DeepEqual(job.Workers, places) {
			t.Errorf("%+v has become %+v", was, job)
		}
		if actions := h.backend.count(model.Start, id) + h.backend.count(model.Stop, id); actions > 0 {
			t.Errorf("%s got %d starts and stops", job.Name, actions)
		}
		if why, err := h.Why(ctx, id); err != nil || (job.State == model.Pending && job.Reason == nil) {
			t.Errorf("%s is not explained: %+v, %v", job.Name, why, err)
		}
	}
	h.keepsThePast(r)
	if id := h.submit("{queue: lab/speech}"); id != "39" {
		t.Errorf("the next job is %s", id)
	}
}

func (h *harness) keepsThePast(r *released) {
	t, ctx := h.t, h.t.Context()
	for _, was := range r.ended {
		if job, err := h.Job(ctx, was.Spec.ID); err != nil || job.State != was.State || job.Since != was.Since {
			t.Errorf("%+v has become %+v, %v", was, job, err)
		}
	}
	log, err := h.Events(ctx, wire.AuditQuery{})
	must(t, err)
	if len(log.Events) < len(r.events) || !reflect.DeepEqual(log.Events[:len(r.events)], r.events) {
		t.Errorf("the audit log does not begin with its %d stored events", len(r.events))
	}
	list, err := h.Queues(ctx)
	must(t, err)
	queues := map[model.QueuePath]model.QueueStatus{}
	for _, q := range list.Queues {
		queues[q.Path] = q
	}
	// Vision has held 11 GPUs since the story began.
	hours := 11 * r.facts.Memory.Now.Sub(r.jobs["covered"].Started).Std().Hours()
	if spent := queues["lab/vision"].BudgetSpent.Hours(); spent < hours-0.1 || spent > hours+1 || queues["thrifty"].BudgetSpent < 8*model.GPUHour {
		t.Errorf("vision has spent %.1f of %.1f GPU-hours, and thrifty %.1f of 8", spent, hours, queues["thrifty"].BudgetSpent.Hours())
	}
	if !model.Value(queues["paused"].Settings.Paused, false) || model.Value(queues["lab/speech"].Settings.Weight, 0) != 3*model.One {
		t.Errorf("an override is lost of %+v or %+v", queues["paused"], queues["lab/speech"])
	}
}
