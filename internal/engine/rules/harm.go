package rules

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// restartCost is what even a job that checkpoints is taken to lose by an eviction.
const restartCost = model.Minute

// Protection is how well protected a victim is; the least goes first.
type Protection uint8

// The degrees of Protection.
const (
	// Expiring jobs are about to reach their time limit, and get no notice.
	Expiring Protection = iota
	Uncovered
	Covered
	OnlyMovable
	NotYetStarted
)

// Harm is what evicting some victims costs.
type Harm struct {
	// Late is when they can have notice, if that is later than the preemptor was promised.
	Late       model.Time
	Protection Protection
	// Unsaved is the part of Loss that is beyond maxLoss.
	Unsaved, Loss model.GPUTime
	ReadyAt       model.Time
	// Jobs counts the victims, and Whole those that stop altogether.
	Jobs, Whole int
	// Freed is how many of the preemptor's workers it makes room for.
	Freed int
	// Crowds says that it puts the preemptor where another job has reserved, or beside another queue's covered jobs.
	Crowds bool

	// Leaf is that of the victims, or nil if they are of several, and Priority the highest of theirs.
	Leaf     *quota.Queue
	Priority model.Priority
	// Side, in Model, and the rest break ties. Rank is the lowest of the spare workers that go.
	Side    *quota.Queue
	Model   quota.Model
	Started model.Time
	Seq     uint64
	Rank    int
}

// Cost returns the GPU time that a victim loses, and the same again if that is more than maxLoss allows.
func Cost(p *model.Policy, gpus resource.Amount, unsaved model.Duration) (loss, grave model.GPUTime) {
	if loss = model.GPUTimeOf(max(gpus, 1), unsaved+restartCost); unsaved > p.MaxLoss {
		grave = loss
	}
	return loss, grave
}

// Add makes h the harm of both.
func (h *Harm) Add(other *Harm) {
	if h.Freed == 0 {
		*h = *other
		return
	}
	if h.Leaf != other.Leaf {
		h.Leaf = nil
	}
	h.Late, h.Protection, h.ReadyAt = max(h.Late, other.Late), max(h.Protection, other.Protection), max(h.ReadyAt, other.ReadyAt)
	h.Unsaved, h.Loss, h.Jobs, h.Whole = h.Unsaved+other.Unsaved, h.Loss+other.Loss, h.Jobs+other.Jobs, h.Whole+other.Whole
	h.Priority, h.Rank = max(h.Priority, other.Priority), min(h.Rank, other.Rank)
}

// CompareGravity is the part of CompareHarm that no convenience outweighs.
func CompareGravity(a, b *Harm) int {
	switch {
	case a.Late != b.Late:
		return cmp.Compare(a.Late, b.Late)
	case a.Protection != b.Protection:
		return cmp.Compare(a.Protection, b.Protection)
	}
	return cmp.Or(cmp.Compare(a.Unsaved/model.GPUTime(a.Freed), b.Unsaved/model.GPUTime(b.Freed)), cmp.Compare(a.ReadyAt, b.ReadyAt))
}

// CompareHarm prefers victims that can go in time, then borrowers, then no grave loss, no wait, less to lose and fewer jobs.
// Among equals it keeps out of others' way, then takes from the queue with the highest share, and the newest job.
func CompareHarm(a, b *Harm) int {
	if c := CompareGravity(a, b); c != 0 {
		return c
	}
	if c := cmp.Or(cmp.Compare(a.Loss/model.GPUTime(a.Freed), b.Loss/model.GPUTime(b.Freed)), a.Jobs*b.Freed-b.Jobs*a.Freed, a.Whole-b.Whole); c != 0 {
		return c
	}
	switch {
	case a.Crowds && !b.Crowds:
		return 1
	case b.Crowds && !a.Crowds:
		return -1
	case a.Side != b.Side:
		depth := quota.Meet(a.Side, b.Side).Depth + 1
		return quota.Compare(b.Side.At(depth), a.Side.At(depth), a.Model)
	}
	// The highest ranks go first: rank 0 often hosts the rendezvous.
	return cmp.Or(cmp.Compare(b.Started, a.Started), cmp.Compare(b.Seq, a.Seq), b.Rank-a.Rank)
}

// SortByHarm puts the least harmful first, but nothing before a lower priority of its own leaf that can go in time.
// Between leaves, priority means nothing.
func SortByHarm[T interface{ Harm() *Harm }](list []T) {
	slices.SortStableFunc(list, func(a, b T) int { return CompareHarm(a.Harm(), b.Harm()) })
	if !slices.ContainsFunc(list, func(item T) bool { return item.Harm().Priority != list[0].Harm().Priority }) {
		return
	}
	type level struct {
		priority model.Priority
		last     int
	}
	type placed struct {
		item  T
		place int
	}
	levels, order := map[*quota.Queue][]level{}, make([]placed, len(list))
	for i, item := range slices.Backward(list) {
		h := item.Harm()
		order[i] = placed{item, i}
		for _, later := range levels[h.Leaf] {
			if later.priority < h.Priority && h.Protection != Expiring {
				order[i].place = max(order[i].place, later.last)
			}
		}
		known := slices.ContainsFunc(levels[h.Leaf], func(l level) bool { return l.priority == h.Priority })
		if h.Leaf != nil && h.Late == 0 && h.Protection <= Covered && !known {
			levels[h.Leaf] = append(levels[h.Leaf], level{h.Priority, i})
		}
	}
	slices.SortStableFunc(order, func(a, b placed) int {
		return cmp.Or(a.place-b.place, cmp.Compare(a.item.Harm().Priority, b.item.Harm().Priority))
	})
	for i := range order {
		list[i] = order[i].item
	}
}
