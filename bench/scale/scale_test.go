package main

import (
	"strings"
	"testing"
	"time"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/engine"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// small is the least cluster on which the largest gang fits each model.
var small = size{"small", 640, [3]int{2, 3, 4}, 100, false}

func TestTheFullClusterIsAsDescribed(t *testing.T) {
	g := newGenerator(1)
	tree, capacity := g.config(full), config.Capacity(full.cluster())
	if faults := tree.Validate(); faults != nil || len(g.leaves) != 1000 || capacity[resource.GPU] != 80_000*resource.Whole {
		t.Errorf("got %d leaves, %v and %v", len(g.leaves), capacity, faults)
	}
	total := 0
	for _, k := range kinds {
		total += k.perMille
	}
	if total != 1000 {
		t.Errorf("the kinds of job add up to %d in a thousand", total)
	}
}

func TestTheHardConfigurationIsAsDescribed(t *testing.T) {
	g := newGenerator(1)
	tree, tiers := g.config(hard), 0
	model.WalkQueues(tree.Queues, func(_ model.QueuePath, q *model.Queue) { tiers += model.Value(q.Tier, 0) })
	if faults := tree.Validate(); faults != nil || tiers < 150 || len(g.maxima) < 400 || tree.Policy.HalfLife == 0 {
		t.Errorf("got %d raised queues, %d maxima and %v", tiers, len(g.maxima), faults)
	}
	const jobs = 10_000
	var unsaved, movable, budgeted int
	users := map[model.User]bool{}
	for range jobs {
		spec := g.job()
		users[spec.User], budgeted = true, budgeted+len(spec.Groups[0].Disruption)
		if !spec.Checkpoint {
			unsaved++
		}
		if spec.Movable {
			movable++
		}
	}
	near := func(count, oneIn int) bool { return max(count-jobs/oneIn, jobs/oneIn-count) < jobs/50 }
	if !near(unsaved, 2) || !near(movable, 3) || !near(budgeted, 10) || len(users) < jobs*8/10 {
		t.Errorf("%d unsaved, %d movable and %d under a budget, of %d users", unsaved, movable, budgeted, len(users))
	}
}

func TestTheRigKeepsTheEnginesBooks(t *testing.T) {
	for _, s := range []size{small, small.hardened("hard")} {
		t.Run(s.name, func(t *testing.T) { checkBooks(t, s) })
	}
}

func checkBooks(t *testing.T, s size) {
	r, err := newRig(s, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.fill(); err != nil {
		t.Fatal(err)
	}
	c, err := r.churn(100, time.Hour)
	if err != nil || len(c.events) != 100 {
		t.Fatalf("got %d events, %v", len(c.events), err)
	}
	r.drain()
	var used resource.Amount
	running, waiting := 0, 0
	for _, q := range r.engine.Queues(r.now) {
		if q.Leaf {
			used, running, waiting = used+q.Used[resource.GPU], running+q.Running, waiting+q.Waiting
		}
	}
	if used != r.gpus || running != len(r.running) || waiting != r.waiting {
		t.Errorf("the engine has %d, %d, %d, and the rig %d, %d, %d", used, running, waiting, r.gpus, len(r.running), r.waiting)
	}
}

// The proof's worlds have a few nodes. This one has racks, and enough reservations for their indexes to matter.
func TestTheIndexesDecideAsThePlainEngineDoes(t *testing.T) {
	var rigs [2]*rig
	for i := range rigs {
		r, err := newRig(small, 3, func(_ *model.Policy, o *engine.Options) { o.Exhaustive = i == 1 })
		if err != nil {
			t.Fatal(err)
		}
		if _, err := r.fill(); err != nil {
			t.Fatal(err)
		}
		r.age(model.DefaultPolicy().ReserveAfter)
		if _, err := r.churn(200, time.Hour); err != nil {
			t.Fatal(err)
		}
		rigs[i] = r
	}
	if a, b := rigs[0], rigs[1]; a.digest.Sum32() != b.digest.Sum32() || a.evictions == 0 {
		t.Errorf("%d starts and %d evictions, against the plain engine's %d and %d", a.starts, a.evictions, b.starts, b.evictions)
	}
}

func TestTheOwnerGetsAllThatItReclaims(t *testing.T) {
	var out strings.Builder
	b := bench{out: &out, seed: 1}
	if err := b.reclaims(small); err != nil || strings.Count(out.String(), "victims, 256 GPUs") != 2 {
		t.Errorf("%v\n%s", err, &out)
	}
}
