package engine

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"allot.dev/allot/internal/engine/preempt"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

func submitGPUs(t *testing.T, e *Engine, now model.Time, id model.JobID, queue model.QueuePath, workers int, gpus resource.Amount) {
	t.Helper()
	group := model.Group{Count: workers, Shape: model.Shape{Resources: resource.List{resource.GPU: gpus * resource.Whole}}}
	if reason := e.Submit(now, model.JobSpec{ID: id, Queue: queue, Groups: []model.Group{group}}); reason != nil {
		t.Fatal(reason)
	}
}

// settle decides until nothing is left to do at that time, and counts the decisions that ran out of steps.
func settle(e *Engine, now model.Time) (actions []model.Action, unfinished int) {
	for actions = e.Decide(now).Actions; e.NextWake() == now; unfinished++ {
		actions = append(actions, e.Decide(now).Actions...)
	}
	return actions, unfinished
}

// borrowedCluster has nodes of 8 GPUs that are filled by one-GPU jobs of "guest", and "owner" is guaranteed the whole ones.
// A card of each spoilt node has an occupant. Those nodes have the newest borrowers, so a search for a whole node
// spends its steps on them first.
func borrowedCluster(t *testing.T, whole, spoilt int) *Engine {
	owner := model.Queue{Name: "owner", QueueSettings: model.QueueSettings{Guarantee: resource.List{resource.GPU: resource.Amount(8*whole) * resource.Whole}}}
	config := model.Config{Policy: model.DefaultPolicy(), Queues: []model.Queue{owner, {Name: "guest"}}}
	config.Policy.MaxEvicting = 8 * whole
	e, err := New(0, model.Facts{Config: config}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for i := range whole + spoilt {
		name, free := model.NodeName(fmt.Sprint("n-", i)), 8
		e.SetNode(0, model.Node{Name: name, Cards: make([]model.Card, 8)}, "")
		if i >= whole {
			e.SetOccupant(0, model.Occupant{ID: model.OccupantID(name), Placement: model.Placement{Node: name, Resources: resource.List{resource.GPU: resource.Whole}}})
			free--
		}
		for card := range free {
			submitGPUs(t, e, 0, model.JobID(fmt.Sprint(name, "-guest-", card)), "guest", 1, 1)
		}
		if i == whole-1 {
			settle(e, 0)
		}
	}
	settle(e, 0)
	return e
}

func TestASearchFindsTheSamePlanHoweverOftenItPauses(t *testing.T) {
	e := borrowedCluster(t, 20, 20)
	submitGPUs(t, e, model.Time(model.Minute), "gang", "owner", 3, 8)
	d := e.scheduler
	d.Commit()
	bid := d.Line.Bid(d.Line.Of(e.state.Jobs["gang"])[0])
	describe := func(plan *preempt.Plan) (words []string) {
		for _, n := range plan.Holds.Nodes() {
			words = append(words, string(n.Spec().Name))
		}
		for _, v := range plan.Victims {
			words = append(words, string(v.Job.Spec.ID))
		}
		return words
	}
	want := describe(preempt.Find(d.Calendar, bid, preempt.Terms{}))
	if len(want) != 3+24 {
		t.Fatalf("the plan is %v, want 3 nodes and their 24 jobs", want)
	}
	for _, steps := range []int{5, 17, 100} {
		search, pauses := preempt.New(d.Calendar, bid, preempt.Terms{}), 0
		plan, done := search.Run(d.Steps + steps)
		for ; !done && pauses < 1000; pauses++ {
			plan, done = search.Run(d.Steps + steps)
		}
		if plan == nil || pauses == 0 {
			t.Fatalf("with %d steps at a time it has the plan %v after %d pauses", steps, plan, pauses)
		}
		if got := describe(plan); !slices.Equal(got, want) {
			t.Errorf("with %d steps at a time the plan is %v, want %v", steps, got, want)
		}
	}
}

func TestDecisionsThatRunOutOfStepsEndInTheSameStarts(t *testing.T) {
	const owners = 40
	play := func(together bool) (starts map[model.JobID]model.NodeName, unfinished int) {
		e, now := borrowedCluster(t, owners, 1000), model.Time(model.Minute)
		for i := range owners {
			submitGPUs(t, e, now, model.JobID(fmt.Sprint("owner-", i)), "owner", 1, 8)
			if !together || i == owners-1 {
				_, n := settle(e, now)
				unfinished += n
			}
		}
		now = model.Time(model.DefaultPolicy().MinRuntime)
		stops, _ := settle(e, now)
		if len(stops) != 8*owners {
			t.Fatalf("%d jobs have notice, want %d", len(stops), 8*owners)
		}
		for _, stop := range stops {
			e.Report(now, model.Report{Worker: stop.Worker, Outcome: model.Exited})
		}
		actions, _ := settle(e, now)
		starts = map[model.JobID]model.NodeName{}
		for _, start := range actions {
			starts[start.Worker.Job] = start.Placement.Node
		}
		return starts, unfinished
	}
	want, unfinished := play(false)
	if len(want) != owners || unfinished > 0 {
		t.Fatalf("one at a time, %d jobs start and %d decisions run out of steps", len(want), unfinished)
	}
	got, unfinished := play(true)
	if unfinished == 0 {
		t.Error("no decision ran out of steps; the test needs more nodes")
	}
	if !maps.Equal(got, want) {
		t.Errorf("together they start on %v, and one at a time on %v", got, want)
	}
}
