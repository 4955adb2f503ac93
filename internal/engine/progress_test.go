package engine_test

import (
	"testing"

	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// gangRun is a job of two workers, with a gang time-out of 30s and a start time-out of 30m, on a clock that the test moves.
type gangRun struct {
	*engine.Engine
	t   *testing.T
	now model.Time
}

func startGang(t *testing.T) *gangRun {
	g := &gangRun{Engine: patientEngine(t, model.Queue{Name: "a"}), t: t}
	wantAccepted(t, g.Offer(0, offerOf("g", "a", 2, resource.List{resource.GPU: 1000})))
	g.after(0, model.Start, 2)
	return g
}

func (g *gangRun) report(p model.Progress) {
	p.Needed, p.GangTimeout, p.StartTimeout = max(p.Needed, 2), 30*model.Second, 30*model.Minute
	g.ReportProgress(g.now, "g", p)
}

// after checks that the engine does nothing until d has passed, and has asked to be woken then.
func (g *gangRun) after(d model.Duration, verb model.Verb, count int) []model.Action {
	g.t.Helper()
	if g.now = g.now.Add(d); d > 0 {
		wantActions(g.t, g.Decide(g.now-1), verb, "g", 0)
		if wake := g.NextWake(); count > 0 && wake != g.now {
			g.t.Fatalf("it wakes at %d, want %d", wake, g.now)
		}
	}
	return wantActions(g.t, g.Decide(g.now), verb, "g", count)
}

// rollsBack checks for a rollback after d, lets the workers go, and checks that the job starts again after the pause.
func (g *gangRun) rollsBack(d model.Duration, why string, pause model.Duration) {
	g.t.Helper()
	record, _ := g.Job("g")
	stops := g.after(d, model.Stop, len(record.Workers))
	record, _ = g.Job("g")
	want := model.Ending{State: model.Pending, Cause: model.CauseRollback, Message: why + "; it is rolled back, and tried again in " + pause.Rough()}
	if *record.Ending != want {
		g.t.Fatalf("got %+v, want %+v", *record.Ending, want)
	}
	g.report(model.Progress{Bound: 2, Running: 2, Whole: true}) // Too late to count.
	for _, stop := range stops {
		g.Report(g.now, model.Report{Worker: stop.Worker, Outcome: model.Left})
	}
	if g.after(0, model.Start, 0); g.Reason("g").Kind != model.ReasonBackoff {
		g.t.Fatalf("it waits because %v", g.Reason("g"))
	}
	g.after(pause, model.Start, len(stops))
}

func TestAPartlyBoundGangIsRolledBackAtItsTimeout(t *testing.T) {
	for own, limit := range map[model.Duration]model.Duration{0: 30 * model.Second, 2 * model.Minute: 2 * model.Minute, model.Hour: 30 * model.Minute} {
		g := startGang(t)
		g.report(model.Progress{Bound: 1})
		g.after(model.Hour, model.Stop, 0) // Binding may be slow, as long as it has not stalled.
		g.report(model.Progress{Stalled: "first", OwnTimeout: own})
		g.after(model.Second, model.Stop, 0)
		g.report(model.Progress{Bound: 1, Stalled: "last", OwnTimeout: own})
		g.rollsBack(limit-model.Second, "only 1 of 2 pods could be bound within "+limit.String()+": last", 10*model.Second)
		g.after(model.Hour, model.Stop, 0) // The next run is not held to the last one's report.
	}
}

func TestProgressStopsTheTimeouts(t *testing.T) {
	for name, progress := range map[string]model.Progress{
		"the gang runs":           {Gang: true, Bound: 2, Running: 2, Whole: true},
		"it is bound, and single": {Bound: 2, Stalled: "no"},
		"the stall is over":       {Bound: 1},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGang(t)
			g.report(model.Progress{Gang: true, Stalled: "no"})
			g.after(29*model.Second, model.Stop, 0)
			g.report(progress)
			g.after(model.Hour, model.Stop, 0)
		})
	}
}

func TestEachStageOfAStartUpGetsTheWholeStartTimeout(t *testing.T) {
	for ran, left := range map[bool]model.Duration{false: 30 * model.Minute, true: 10 * model.Minute} {
		g := startGang(t)
		if ran {
			g.report(model.Progress{Gang: true, Bound: 2, Running: 2, Whole: true})
		}
		g.report(model.Progress{Gang: true, Bound: 2, Running: 1})
		g.after(20*model.Minute, model.Stop, 0)
		wantAccepted(t, g.Regroup(g.now, "g", offerOf("g", "a", 3, resource.List{resource.GPU: 1000}).Spec.Groups, "a"))
		g.after(0, model.Start, 1)
		g.report(model.Progress{Gang: true, Needed: 3, Bound: 3, Running: 1})
		g.rollsBack(left, "only 1 of 3 pods were running after 30m", 10*model.Second)
	}
}

func TestThePauseAfterARollbackDoublesUntilTheGangRunsWhole(t *testing.T) {
	g := startGang(t)
	for _, seconds := range []model.Duration{10, 20, 40, 80, 160, 320, 600, 600} {
		g.report(model.Progress{Gang: true, Bound: 2, Running: 2}) // Enough run, but one is leaving.
		g.report(model.Progress{Failure: "no volume"})
		g.rollsBack(0, "no volume", seconds*model.Second)
	}
	g.report(model.Progress{Gang: true, Bound: 2, Running: 2, Whole: true})
	g.report(model.Progress{Gang: true, Bound: 2, Running: 1})
	g.rollsBack(30*model.Minute, "only 1 of 2 pods were running after 30m", 10*model.Second)
}
