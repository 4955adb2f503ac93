package engine_test

import (
	"testing"

	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// One engine runs throughout. Another begins without the first one's facts and recalls them later, and must come to the same.
func TestRecall(t *testing.T) {
	const stored, began = model.Time(model.Hour), model.Time(3 * model.Hour)
	daily := &model.Budget{GPUHours: 1000_000, Per: "day"}
	config := model.Config{Policy: model.DefaultPolicy(), Queues: []model.Queue{{Name: "a", QueueSettings: model.QueueSettings{Budget: daily}}, {Name: "b"}}}
	config.Policy.HalfLife = model.Day
	start := func(now model.Time) *engine.Engine {
		e, err := engine.New(now, model.Facts{Config: config, Nodes: []model.Node{{Name: "n", Cards: make([]model.Card, 4)}}}, engine.Options{Patient: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, job := range []struct{ id, queue string }{{"1", "a"}, {"2", "b"}, {"waits", "b"}} {
			offer := offerOf(model.JobID(job.id), model.QueuePath(job.queue), 1, resource.List{resource.GPU: 2 * resource.Whole})
			offer.Since = now
			wantAccepted(t, e.Offer(now, offer))
		}
		e.Decide(now)
		return e
	}
	for _, now := range []model.Time{model.Time(5 * model.Hour), model.Time(30 * model.Hour)} { // The budgets renew between them.
		steady, late := start(1), start(began)
		if steady.Override(1, model.Override{Queue: "b", Set: model.QueueSettings{Budget: daily}}) != nil || steady.Suspend(stored, "waits", "root") != nil {
			t.Fatal("a change was refused")
		}
		steady.Decide(stored)
		late.Recall(now, began, steady.Facts())
		if actions := late.Decide(now).Actions; len(actions) > 0 {
			t.Errorf("the recall led to %+v", actions)
		}
		if err := steady.Configure(now, config, ""); err != nil { // It brings the records up to now.
			t.Fatal(err)
		}
		got, want := late.Facts(), steady.Facts()
		for i, w := range want.Queues {
			if g := got.Queues[i]; g.Spent != w.Spent || (w.Spent == 0 && !w.OfUser) || max(g.Past[""]-w.Past[""], w.Past[""]-g.Past[""]) > w.Past[""]/1000 {
				t.Errorf("at %d: got %+v, want %+v", now, g, w)
			}
		}
		for i, w := range want.Jobs {
			if g := got.Jobs[i]; g.Submitted != w.Submitted || g.Runs != w.Runs || g.Suspended != w.Suspended {
				t.Errorf("at %d: got %+v, want %+v", now, g, w)
			}
		}
	}
}
