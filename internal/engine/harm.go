package engine

import (
	"cmp"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/quota"
)

// restartCost is what even a job that checkpoints is taken to lose by an eviction.
const restartCost = model.Minute

// standing is how well protected a victim is; the least goes first.
type standing uint8

const (
	borrowed standing = iota
	allocated
	onlyMovable
	notYetStarted
)

// harm is what evicting some victims costs.
type harm struct {
	readyAt  model.Time
	standing standing
	priority model.Priority
	loss     model.GPUTime
	count    int
	// whole counts the victims that stop altogether, and do not only shrink.
	whole int
	// workersFreed is how many of the taker's workers it makes room for.
	workersFreed int
	// reserved says that it would put the taker on a node that another job waits to clear.
	reserved bool
	// rank is the lowest of the spare workers that go. The highest go first: rank 0 often hosts the rendezvous.
	rank int
	// worst is the job that breaks ties.
	worst *job
}

func compareGravity(a, b *harm) int {
	return cmp.Or(cmp.Compare(a.readyAt, b.readyAt), cmp.Compare(a.standing, b.standing), cmp.Compare(a.priority, b.priority))
}

// compareHarm prefers victims that can go now, then borrowers, then lower priority, less GPU time to lose
// and fewer jobs. Among equals it keeps off reserved nodes, then takes from the queue with the most surplus, and the newest job.
func compareHarm(a, b *harm) int {
	if c := compareGravity(a, b); c != 0 {
		return c
	}
	if c := cmp.Compare(a.loss/model.GPUTime(a.workersFreed), b.loss/model.GPUTime(b.workersFreed)); c != 0 {
		return c
	}
	if c := cmp.Or(cmp.Compare(a.count*b.workersFreed, b.count*a.workersFreed), a.whole-b.whole); c != 0 {
		return c
	}
	switch {
	case a.reserved && !b.reserved:
		return 1
	case b.reserved && !a.reserved:
		return -1
	}
	if x, y := a.worst.leaf, b.worst.leaf; x != y {
		depth := quota.Meet(x.Queue, y.Queue).Depth + 1
		return quota.Compare(y.At(depth), x.At(depth))
	}
	if a.worst == b.worst {
		return b.rank - a.rank
	}
	return compareExposure(a.worst, b.worst)
}

func harmOf(victims []*victim) harm {
	total := victims[len(victims)-1].harm
	for _, v := range victims[:len(victims)-1] {
		total.readyAt, total.standing = max(total.readyAt, v.readyAt), max(total.standing, v.standing)
		total.priority, total.loss, total.count = max(total.priority, v.priority), total.loss+v.loss, total.count+v.count
		total.whole, total.rank = total.whole+v.whole, min(total.rank, v.rank)
	}
	return total
}
