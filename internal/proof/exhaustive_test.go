package proof

import (
	"flag"
	"fmt"
	"iter"
	"slices"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/proof/checker"
	"allot.dev/allot/internal/resource"
)

var (
	smallGPUs = flag.Int("gpus", 2, "the GPUs in a world of the exhaustive search")
	mostJobs  = flag.Int("jobs", 2, "the jobs in a world of the exhaustive search")
)

// smallClusters has the GPUs as one node, and as two.
func smallClusters(n int) [][]model.Node {
	return [][]model.Node{
		{nodeOf("n0", n, checker.ModelA)},
		{nodeOf("n0", n-n/2, checker.ModelA), nodeOf("n1", n/2, checker.ModelA)},
	}
}

func guaranteed(name string, gpus int, children ...model.Queue) model.Queue {
	q := model.Queue{Name: name, Queues: children}
	if gpus > 0 {
		q.Guarantee = resource.List{resource.GPU: whole(gpus)}
	}
	return q
}

// smallTrees yields two leaves, and a department of two beside a third, with every split of the GPUs
// into guarantees; each with gentle rebalancing, with full rebalancing at equal and unequal weights, and with a higher tier.
func smallTrees(yield func(model.Config, []model.QueuePath) bool) {
	variants := func(leaves []model.QueuePath, queues ...model.Queue) bool {
		for variant := range 4 {
			config := model.Config{Policy: model.DefaultPolicy(), Queues: slices.Clone(queues)}
			if config.Policy.MinRuntime = 0; variant == 1 || variant == 2 {
				config.Policy.Rebalance = model.RebalanceAlways
			}
			if variant == 2 {
				config.Queues[0].Weight = new(3 * model.One)
			}
			if variant == 3 {
				config.Queues[0].Tier = new(1)
			}
			if !yield(config, leaves) {
				return false
			}
		}
		return true
	}
	for a := range *smallGPUs + 1 {
		for b := range *smallGPUs + 1 - a {
			if !variants([]model.QueuePath{"a", "b"}, guaranteed("a", a), guaranteed("b", b)) {
				return
			}
			for x := range a + 1 {
				for y := range min(x, a-x) + 1 { // The two teams are alike but for their guarantees.
					if !variants([]model.QueuePath{"a/x", "a/y", "b"}, guaranteed("a", a, guaranteed("x", x), guaranteed("y", y)), guaranteed("b", b)) {
						return
					}
				}
			}
		}
	}
}

// smallJobs lists each kind of job: any number of GPUs in any leaf, at either of two priorities.
// Where nodes are too small for one worker, it is a gang.
func smallJobs(leaves []model.QueuePath, perNode int) []model.JobSpec {
	var kinds []model.JobSpec
	for _, leaf := range leaves {
		for size := 1; size <= *smallGPUs; size++ {
			group := model.Group{Count: 1, Shape: gpus(size)}
			if size > perNode {
				group = model.Group{Count: size, Shape: gpus(1)}
			}
			for _, priority := range []model.Priority{model.Normal, model.High} {
				kinds = append(kinds, model.JobSpec{Queue: leaf, Priority: &priority, Checkpoint: size%2 == 1, Groups: []model.Group{group}})
			}
		}
	}
	return kinds
}

// arrivals yields every sequence of n endless jobs, a minute apart. Shorter ones are their beginnings.
func arrivals(kinds []model.JobSpec, n int) iter.Seq[[]Step] {
	return func(yield func([]Step) bool) {
		if n == 0 {
			yield(nil)
			return
		}
		for before := range arrivals(kinds, n-1) {
			for _, spec := range kinds {
				// The first job of each leaf is of normal priority, and the others are of that or a higher one.
				rival := slices.ContainsFunc(before, func(s Step) bool { return s.Submit.Queue == spec.Queue })
				if *spec.Priority == model.High && !rival {
					continue
				}
				spec.ID = model.JobID(fmt.Sprint("j", n))
				step := Step{At: model.Duration(n) * model.Minute, Input: checker.Input{Submit: &spec}, Conduct: Conduct{StopTime: model.Second}}
				if !yield(append(slices.Clip(before), step)) {
					return
				}
			}
		}
	}
}

// Every small world settles, and the checker finds no victim that could have been spared.
func TestEverySmallWorld(t *testing.T) {
	covered, longest, evictions := 0, 0, map[model.Cause]int{}
	for _, nodes := range smallClusters(*smallGPUs) {
		for config, leaves := range smallTrees {
			for steps := range arrivals(smallJobs(leaves, len(nodes[0].Cards)), *mostJobs) {
				script := Script{Config: config, Nodes: nodes, Steps: steps}
				result, err := Play(script, Options{})
				if err != nil || result.Breach != nil {
					t.Fatalf("%v\n%s", err, story(script))
				}
				total := 0
				for cause, n := range result.Evictions {
					evictions[cause] += n
					total += n
				}
				covered, longest = covered+1, max(longest, total)
			}
		}
	}
	for _, cause := range []model.Cause{model.CauseReclaim, model.CauseRebalance, model.CausePriority} {
		if evictions[cause] == 0 {
			t.Errorf("the search never reached an eviction for %s", cause)
		}
	}
	t.Logf("%d worlds of %d GPUs and %d jobs settle, after %d evictions at most; evictions: %v", covered, *smallGPUs, *mostJobs, longest, evictions)
}
