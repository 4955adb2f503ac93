package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const (
	gpusPerNode   = 8
	nodesPerRack  = 16
	racksPerBlock = 8
	gibibyte      = 1 << 30
	// absentOwner is guaranteed a twentieth of the cluster, and submits only when a reclaim is measured.
	absentOwner model.QueuePath = "owner"
)

// size is a cluster's scale. At full size it has 10,000 nodes and 1,000 leaf queues.
type size struct {
	name  string
	nodes int
	// fanOut is how many children a queue has at each of the three levels.
	fanOut  [3]int
	backlog int
	hard    bool
}

var (
	full  = size{"full", 10_000, [3]int{10, 10, 10}, 100_000, false}
	tenth = size{"tenth", 1_000, [3]int{4, 5, 5}, 10_000, false}
)

func (s size) gpus() int      { return s.nodes * gpusPerNode }
func (s size) ownerGPUs() int { return s.gpus() / 20 }

// maturity is the age at which the backlog is timed: old enough to reserve, and in the hard configuration to lend and rebalance too.
func (s size) maturity() model.Duration {
	policy := model.DefaultPolicy()
	age := policy.ReserveAfter + policy.MinRuntime
	if s.hard {
		age += policy.LendAfter
	}
	return age
}

// Each model has its part of the nodes, in tenths.
var models = []struct {
	name   string
	memory resource.Amount
	tenths int
}{{"H100", 80 * gibibyte, 4}, {"A100", 80 * gibibyte, 3}, {"H200", 141 * gibibyte, 2}, {"L40S", 48 * gibibyte, 1}}

func modelAt(tenth int) int {
	for i, m := range models {
		if tenth -= m.tenths; tenth < 0 {
			return i
		}
	}
	return len(models) - 1
}

func nodeName(i int) model.NodeName { return model.NodeName("n-" + strconv.Itoa(i)) }

func (s size) cluster() []model.Node {
	nodes := make([]model.Node, s.nodes)
	for i := range nodes {
		rack := i / nodesPerRack
		m := models[modelAt(rack*nodesPerRack*10/s.nodes)]
		nodes[i] = model.Node{
			Name:     nodeName(i),
			Labels:   map[string]string{"rack": "r" + strconv.Itoa(rack), "block": "b" + strconv.Itoa(rack/racksPerBlock)},
			Capacity: resource.List{resource.CPU: 128 * resource.Whole, resource.Memory: 1024 * gibibyte},
		}
		for range gpusPerNode {
			nodes[i].Cards = append(nodes[i].Cards, model.Card{Model: m.name, Memory: m.memory})
		}
	}
	return nodes
}

// generator draws queues and jobs. The same seed gives the same ones.
type generator struct {
	random *rand.Rand
	leaves []model.QueuePath
	jobs   int
	// maxima is nil but in the hard configuration.
	maxima map[model.QueuePath]resource.Amount
}

func newGenerator(seed uint64) *generator { return &generator{random: rand.New(rand.NewPCG(seed, 0))} }

// config guarantees the leaves about 70% of the cluster, in unequal parts.
func (g *generator) config(s size) model.Config {
	perLeaf := s.gpus() * 7 / 10 / (s.fanOut[0] * s.fanOut[1] * s.fanOut[2])
	var level func(parent model.QueuePath, depth int) []model.Queue
	level = func(parent model.QueuePath, depth int) []model.Queue {
		queues := make([]model.Queue, s.fanOut[depth])
		for i := range queues {
			q := &queues[i]
			q.Name, q.Weight = fmt.Sprint("q", i), new(model.Weight(1+g.random.IntN(4))*model.One)
			if depth+1 < len(s.fanOut) {
				q.Queues = level(parent.Child(q.Name), depth+1)
				continue
			}
			q.Guarantee = resource.List{resource.GPU: resource.Amount(perLeaf/2+g.random.IntN(perLeaf+1)) * resource.Whole}
			g.leaves = append(g.leaves, parent.Child(q.Name))
		}
		return queues
	}
	config := model.Config{Policy: model.DefaultPolicy(), Queues: level("", 0)}
	config.Policy.Topology = []model.Level{"rack", "block"}
	if s.hard {
		g.hardenQueues(&config)
	}
	config.Queues = append(config.Queues, model.Queue{Name: string(absentOwner), QueueSettings: model.QueueSettings{
		Guarantee: resource.List{resource.GPU: resource.Amount(s.ownerGPUs()) * resource.Whole},
	}})
	return config
}

// The kinds of job, and how many of a thousand are of each.
var kinds = []struct {
	perMille, workers int
	gpus              resource.Amount
}{
	{60, 1, 250}, {90, 1, 500}, {450, 1, 1000}, {130, 1, 2000}, {110, 1, 4000}, {110, 1, 8000},
	{25, 2, 8000}, {13, 4, 8000}, {7, 8, 8000}, {3, 16, 8000}, {1, 32, 8000}, {1, 64, 8000},
}

// job draws a job. A third name a model, a half have a time limit, and a fifth are not of normal priority.
func (g *generator) job() model.JobSpec {
	draw, k := g.random.IntN(1000), 0
	for ; draw >= kinds[k].perMille; k++ {
		draw -= kinds[k].perMille
	}
	spec := g.gang(g.leaves[g.random.IntN(len(g.leaves))], kinds[k].workers, kinds[k].gpus)
	if g.random.IntN(3) == 0 {
		spec.Groups[0].Shape.Models = []string{models[modelAt(g.random.IntN(10))].name}
	}
	if g.random.IntN(2) == 0 {
		spec.TimeLimit = model.Duration(1+g.random.IntN(3)) * model.Day
	}
	if g.random.IntN(5) == 0 {
		spec.Priority = new([]model.Priority{model.Low, model.High}[g.random.IntN(2)])
	}
	if kinds[k].workers > 1 && kinds[k].workers <= 4 && g.random.IntN(4) == 0 {
		spec.Within = "rack"
	}
	if g.maxima != nil {
		g.hardenJob(&spec)
	}
	return spec
}

// gang returns a job with 12 cores and 96Gi for each GPU.
func (g *generator) gang(queue model.QueuePath, workers int, gpus resource.Amount) model.JobSpec {
	g.jobs++
	id := "j" + strconv.Itoa(g.jobs)
	return model.JobSpec{
		ID: model.JobID(id), Name: id, Queue: queue, User: model.User("u" + strconv.Itoa(g.random.IntN(8))), Checkpoint: true,
		Groups: []model.Group{{Count: workers, Shape: model.Shape{Resources: resource.List{
			resource.GPU: gpus, resource.CPU: 12 * gpus, resource.Memory: 96 * gibibyte * gpus / resource.Whole,
		}}}},
	}
}
