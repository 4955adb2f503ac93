package engine_test

import (
	"errors"
	"slices"
	"testing"

	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

func memory(gibibytes resource.Amount) resource.List {
	return resource.List{resource.Memory: gibibytes << 30}
}

func tieNode() model.Node {
	return model.Node{Name: "n-1", Cards: make([]model.Card, 8), Capacity: memory(64)}
}

// tiedSite has a suspended job that asks for 2 GPUs and 48Gi, is tied to cards 5 and 6 of n-1, and keeps 40 of its 64Gi.
// The other node is cordoned.
func tiedSite(t *testing.T, queues ...model.Queue) *site {
	s := newSite(t, engine.Options{}, queues...)
	s.SetNode(0, model.Node{Name: "n-0", Cards: make([]model.Card, 8), Capacity: memory(64), Cordoned: true}, "")
	s.SetNode(0, tieNode(), "")
	wantAccepted(t, s.Submit(0, spec("tied", "", 1, gpus(2).With(memory(48)))))
	s.must(s.Suspend(0, "tied", ""))
	s.must(s.Tie(0, "tied", model.Tie{Node: "n-1", GPUs: []int{5, 6}, Keeps: memory(40)}))
	wantActions(t, s.step(), model.Start, "", 0)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) exit(actions []model.Action) model.Plan {
	for _, action := range actions {
		s.Report(s.now, model.Report{Worker: action.Worker, Outcome: model.Exited})
	}
	return s.step()
}

func (s *site) wantTiedStart(plan model.Plan) []model.Action {
	s.t.Helper()
	starts := wantActions(s.t, plan, model.Start, "tied", 1)
	if p := starts[0].Placement; p.Node != "n-1" || !slices.Equal(p.GPUs, []int{5, 6}) {
		s.t.Errorf("it starts on cards %v of %s, want those of its tie", p.GPUs, p.Node)
	}
	return starts
}

func TestATieKeepsMemoryAndLeavesItsCardsFree(t *testing.T) {
	s := tiedSite(t)
	wantActions(t, s.submit(spec("large", "", 1, memory(25))), model.Start, "", 0)
	s.why("large", model.ReasonNoRoom, "memory")
	wantActions(t, s.submit(spec("rest", "", 1, gpus(8).With(memory(24)))), model.Start, "rest", 1)
}

func TestATiedJobWaitsForItsOwnCards(t *testing.T) {
	s := tiedSite(t)
	other := wantActions(t, s.submit(spec("other", "", 1, gpus(8))), model.Start, "other", 1)
	s.SetNode(s.now, model.Node{Name: "n-0", Cards: make([]model.Card, 8), Capacity: memory(64)}, "")
	s.must(s.Resume(s.now, "tied", ""))
	wantActions(t, s.step(), model.Start, "", 0)
	s.why("tied", model.ReasonNoRoom)
	s.wantTiedStart(s.exit(other))
}

func TestWhatATieKeepsIsBookedOnceAndEndsWithTheRun(t *testing.T) {
	s := tiedSite(t)
	s.must(s.Resume(s.now, "tied", ""))
	tied := s.wantTiedStart(s.step())
	wantActions(t, s.submit(spec("large", "", 1, memory(17))), model.Start, "", 0)
	s.must(s.Cancel(s.now, "large", ""))
	rest := wantActions(t, s.submit(spec("rest", "", 1, memory(16))), model.Start, "rest", 1)
	s.exit(rest)

	s.must(s.Suspend(s.now, "tied", ""))
	wantActions(t, s.step(), model.Stop, "tied", 1)
	s.exit(tied)
	whole := wantActions(t, s.submit(spec("whole", "", 1, memory(64))), model.Start, "whole", 1)
	s.must(s.Resume(s.now, "tied", ""))
	if got := wantActions(t, s.exit(whole), model.Start, "tied", 1)[0].Placement.Resources[resource.Memory]; got != 48<<30 {
		t.Errorf("its next run gets %s, want all that it asked for", resource.Describe(resource.Memory, got))
	}
}

func TestATieCountsAgainstTheMax(t *testing.T) {
	s := tiedSite(t, model.Queue{Name: "q", QueueSettings: model.QueueSettings{Max: memory(50)}})
	s.submit(spec("over", "", 1, memory(11)))
	s.why("over", model.ReasonQueueMax)
	s.must(s.Cancel(s.now, "tied", ""))
	wantActions(t, s.step(), model.Start, "over", 1)
}

func TestATieOutlivesARestartAndAReload(t *testing.T) {
	s := tiedSite(t)
	var err error
	s.Engine, err = engine.New(s.now, s.Facts(), engine.Options{})
	s.must(err)
	s.must(s.Configure(s.now, model.Config{Policy: model.DefaultPolicy()}, ""))
	wantActions(t, s.submit(spec("large", "", 1, memory(25))), model.Start, "", 0)
	s.must(s.Resume(s.now, "tied", ""))
	tied := s.wantTiedStart(s.step())
	wantActions(t, s.exit(tied), model.Start, "large", 1)
}

func TestATieEndsWithItsNode(t *testing.T) {
	s := tiedSite(t)
	down := tieNode()
	down.Down = true
	s.SetNode(s.now, down, "")
	s.SetNode(s.now, model.Node{Name: "n-0", Cards: make([]model.Card, 8), Capacity: memory(64)}, "")
	s.must(s.Resume(s.now, "tied", ""))
	if p := wantActions(t, s.step(), model.Start, "tied", 1)[0].Placement; p.Node != "n-0" || p.Resources[resource.Memory] != 48<<30 {
		t.Errorf("it starts with %+v, want all that it asked for on n-0", p)
	}
	s.SetNode(s.now, tieNode(), "")
	wantActions(t, s.submit(spec("whole", "", 1, memory(64))), model.Start, "whole", 1)
}

func TestOnlyAWaitingJobOfOneWorkerIsTied(t *testing.T) {
	s := newSite(t, engine.Options{})
	s.submit(spec("runs", "", 1, gpus(8)), spec("runs too", "", 1, gpus(8)), spec("gang", "", 2, gpus(1)), spec("waits", "", 1, gpus(1)))
	for id, node := range map[model.JobID]model.NodeName{"runs": "n-0", "gang": "n-0", "waits": "missing"} {
		var reason *model.Reason
		if err := s.Tie(s.now, id, model.Tie{Node: node, GPUs: []int{0}}); !errors.As(err, &reason) || reason.Kind != model.ReasonBadRequest {
			t.Errorf("%s on %s: got %v, want a refusal", id, node, err)
		}
	}
	if err := s.Tie(s.now, "missing", model.Tie{Node: "n-0"}); !errors.Is(err, engine.ErrNoJob) {
		t.Errorf("got %v, want %v", err, engine.ErrNoJob)
	}
}
