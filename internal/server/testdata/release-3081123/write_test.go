// This wrote allot.db, and is kept to say what is in it. It is a test of the release, and not of today's code:
//
//	git worktree add /tmp/release 3081123 && cp write_test.go /tmp/release/internal/server
//	FIXTURE=$PWD go test -C /tmp/release ./internal/server -run WriteTakeover
package server

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
	"allot.dev/allot/internal/store"
	"allot.dev/allot/internal/wire"
)

// slowBackend never ends the workers of the job called leaving.
type slowBackend struct{ *paperBackend }

func (b slowBackend) Act(batch Batch) {
	batch.Actions = slices.DeleteFunc(slices.Clone(batch.Actions), func(a model.Action) bool {
		return a.Verb == model.Stop && batch.Jobs[a.Worker.Job].Spec.Name == "leaving"
	})
	b.paperBackend.Act(batch)
}

func TestWriteTakeover(t *testing.T) {
	ctx, dir, fixture := t.Context(), t.TempDir(), os.Getenv("FIXTURE")
	cluster, err := os.ReadFile(filepath.Join(fixture, "allot.yaml"))
	must(t, err)

	// A server's clock never goes back, so one that opens a story of the future goes on from its last instant.
	st, err := store.OpenSQLite(ctx, dir)
	must(t, err)
	must(t, st.Claim(ctx))
	begins := model.TimeOf(time.Date(2100, 1, 10, 7, 3, 0, 0, time.UTC))
	must(t, st.Commit(ctx, &store.Commit{Memory: &model.Memory{Now: begins}}))
	must(t, st.PutSpans(ctx, []*report.Span{{From: begins - 1, To: begins}}, storedStep)) // Or it stores figures for each day until then.
	must(t, st.Close())
	h := start(t, dir, string(cluster), func(o *Options, b *paperBackend) { o.Backend = slowBackend{b} })
	h.awaitFigures()

	settle := func() (wake model.Time) {
		for range 5 {
			h.do(func(Turn) { wake = h.server.state.NextWake() })
		}
		return wake
	}
	pass := func(d model.Duration) {
		for until := h.server.clock.now().Add(d); h.server.clock.now() < until; settle() {
			h.server.clock.reach(min(settle(), until))
		}
	}
	ids := map[string]model.JobID{}
	submit := func(name, queue, area, rest string) {
		receipt, err := h.try(fmt.Sprintf("{name: %s, queue: %s, selector: {area: %s}, %s}", name, queue, area, rest),
			wire.Launch{Command: []string{"train", name}, Dir: "/srv", Env: []string{"SEED=7"}})
		must(t, err)
		ids[name] = receipt.ID
		settle()
	}
	exit := func(name string, code int) { h.backend.exit(ids[name], code); settle() }

	submit("covered", "lab/vision", "calm", "gpu: 8")
	submit("borrower", "lab/vision", "calm", "gpu: 3")
	submit("fraction", "lab/speech", "calm", "gpu: 0.5")
	submit("elastic", "lab/speech", "calm", "gpu: 2, workers: 4, minWorkers: 1")
	submit("dependent", "lab/speech", "idle", "gpu: 1, after: [covered]")
	submit("fails", "lab/speech", "idle", "gpu: 1")
	exit("fails", 3)
	submit("heavy-before", "heavy", "past", "gpu: 8")
	submit("late-before", "late", "tiers", "gpu: 8")
	submit("age-blocker", "blockers", "age", "gpu: 8")
	submit("spender", "thrifty", "idle", "gpu: 8")
	pass(model.Hour)
	exit("spender", 0)
	submit("over-budget", "thrifty", "idle", "gpu: 1")
	pass(10 * model.Hour)
	exit("late-before", 0)

	// Light has had the later turn, so only its past puts it before heavy.
	exit("heavy-before", 0)
	submit("light-before", "light", "past", "gpu: 8")
	pass(10 * model.Minute)
	exit("light-before", 0)
	submit("past-blocker", "blockers", "past", "gpu: 8")

	// Whole-node jobs reserve behind jobs with no time limit, and in the end their room is lent.
	submit("aged", "line", "age", "gpu: 8, priority: low")
	submit("in-the-way", "small", "overlap", "gpu: 4")
	submit("in-the-way-0", "small", "twice", "gpu: 5")
	submit("in-the-way-1", "small", "twice", "gpu: 5")
	submit("reserves-first", "wide", "overlap", "gpu: 8")
	submit("twice-first", "twice", "twice", "gpu: 8")
	submit("twice-second", "twice", "twice", "gpu: 8")
	pass(model.Minute)
	submit("reserves-second", "wider", "overlap", "gpu: 8")
	pass(40 * model.Minute)
	submit("on-loan", "small", "overlap", "gpu: 2, checkpoint: true")
	submit("on-loan-0", "small", "twice", "gpu: 3, checkpoint: true")
	submit("on-loan-1", "small", "twice", "gpu: 3, checkpoint: true")
	submit("leaving", "slow", "reclaim", "gpu: 8, checkpoint: true")
	pass(5 * model.Hour)
	exit("on-loan-0", 0)
	exit("on-loan-1", 0)
	submit("on-loan-2", "small", "twice", "gpu: 3, checkpoint: true")

	_, err = h.Override(ctx, "paused", wire.QueueOverride{Set: model.QueueSettings{Paused: new(true)}, For: 12 * model.Hour})
	must(t, err)
	_, err = h.Override(ctx, "lab/speech", wire.QueueOverride{Set: model.QueueSettings{Weight: new(3 * model.One)}})
	must(t, err)
	submit("sweep", "paused", "idle", "gpu: 1, array: 1-3%2")
	submit("suspended", "lab/speech", "idle", "gpu: 1")
	_, err = h.Suspend(ctx, ids["suspended"])
	must(t, err)
	submit("heavy-next", "heavy", "past", "gpu: 8")
	submit("light-next", "light", "past", "gpu: 8")
	submit("fresh", "line", "age", "gpu: 8")
	submit("doomed-0", "young", "doom", "gpu: 4")
	submit("doomed-1", "young", "doom", "gpu: 4")
	submit("claimant", "owner", "doom", "gpu: 8")
	submit("taker", "owner", "reclaim", "gpu: 8")

	// A job evicts for its tier. With nothing new from outside, a budget renews at midnight and it is evicted in turn.
	submit("lowly", "low", "tiers", "gpu: 8, checkpoint: true")
	submit("latecomer", "late", "tiers", "gpu: 8")
	submit("barred", "middle", "tiers", "gpu: 8, checkpoint: true")
	pass(7 * model.Minute)

	h.awaitFigures()
	must(t, h.stop())
	data, err := os.ReadFile(filepath.Join(dir, "allot.db"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(fixture, "allot.db"), data, 0o644))
}
