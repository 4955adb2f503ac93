package main

import (
	"strconv"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// The hard configuration turns on, together, all that keeps an engine from treating jobs and queues alike.
var (
	hard      = full.hardened("hard")
	hardTenth = tenth.hardened("hard-tenth")
)

const (
	usersPerLeaf = 64
	// disruptionsAllowed is how many workers under one leaf's budget may be stopping at once.
	disruptionsAllowed = 2
)

func (s size) hardened(name string) size {
	s.name, s.hard = name, true
	return s
}

// hardenQueues raises a fifth of the queues below the top by a tier. Those and a third of the others get a max of
// twice their guarantee: with a standing backlog, a higher tier without one would take all that is lent.
func (g *generator) hardenQueues(config *model.Config) {
	config.Policy.HalfLife = 7 * model.Day
	g.maxima = map[model.QueuePath]resource.Amount{}
	model.WalkQueues(config.Queues, func(path model.QueuePath, q *model.Queue) {
		if path.Parent() == "" {
			q.Order = model.OrderFair
			return
		}
		if g.random.IntN(5) == 0 {
			q.Tier = new(1)
		} else if g.random.IntN(3) > 0 {
			return
		}
		model.WalkQueues([]model.Queue{*q}, func(_ model.QueuePath, below *model.Queue) {
			g.maxima[path] += 2 * below.Guarantee[resource.GPU]
		})
		q.Max = resource.List{resource.GPU: g.maxima[path]}
	})
}

// hardenJob leaves half of the jobs without a checkpoint, makes a third movable, and puts a tenth under their leaf's disruption budget.
func (g *generator) hardenJob(spec *model.JobSpec) {
	group := &spec.Groups[0]
	for !g.admits(spec.Queue, resource.Amount(group.Count)*group.Shape.Resources[resource.GPU]) {
		spec.Queue = g.leaves[g.random.IntN(len(g.leaves))]
	}
	spec.User = model.User(string(spec.Queue) + "/u" + strconv.Itoa(g.random.IntN(usersPerLeaf)))
	spec.Checkpoint, spec.Movable = g.random.IntN(2) == 0, g.random.IntN(3) == 0
	if g.random.IntN(10) == 0 {
		group.Disruption = []string{string(spec.Queue)}
	}
}

// admits reports whether a job is within every max above it, and so would not be rejected.
func (g *generator) admits(leaf model.QueuePath, gpus resource.Amount) bool {
	for path := leaf; path != ""; path = path.Parent() {
		if most, ok := g.maxima[path]; ok && gpus > most {
			return false
		}
	}
	return true
}

// budgets returns a disruption budget for each leaf.
func (g *generator) budgets() map[string]int {
	budgets := map[string]int{}
	for _, leaf := range g.leaves {
		budgets[string(leaf)] = disruptionsAllowed
	}
	return budgets
}
