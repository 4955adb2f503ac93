package quota

import (
	"cmp"
	"iter"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sorted"
)

// Share is a part of a job that is evicted as one: its minimum gang, or one worker beyond that.
type Share struct {
	Leaf     *Queue
	Demand   resource.Demand
	Pinned   bool
	Priority model.Priority
	// Job is the job's sequence number, and Part rises with each share that it gains.
	Job  uint64
	Part int
	// Core is the minimum gang of an extra worker, which is never covered more deeply than it.
	Core *Share
	// Cover is the depth of the deepest queue whose guarantee seats the share, or 0.
	// That queue and all above it count it as covered.
	Cover int

	extras  []*Share
	listed  uint32 // bit d: it stands in line at the guarantor of depth d
	isMoved bool
}

// cover is who sits in one queue's guarantee. Seats are sticky: a share loses its seat only to a
// pinned job, a higher priority of its own leaf, a deeper guarantee or a smaller guarantee.
type cover struct {
	covered resource.Vector
	seats   []*Share // those whose Cover is this queue's depth, best first
	lines   []*line
}

// line is the shares of one size that would take a seat, best first.
type line struct {
	demand resource.Demand
	shares []*Share
}

// displaceLimit bounds how many seats of other leaves a higher priority looks past.
const displaceLimit = 256

func compareShares(a, b *Share) int {
	switch {
	case a.Pinned && !b.Pinned:
		return -1
	case b.Pinned && !a.Pinned:
		return 1
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Job != b.Job:
		return cmp.Compare(a.Job, b.Job)
	}
	return a.Part - b.Part
}

// within reports whether d asks for something that q is guaranteed, and fits the guarantee beside used.
func (q *Queue) within(used resource.Vector, d resource.Demand) bool {
	asks := false
	for _, g := range q.Guarantee {
		if amount := d.At(g.Index); amount > 0 {
			if amount > g.Amount-used.At(g.Index) {
				return false
			}
			asks = true
		}
	}
	if asks && len(q.byModel) > 0 {
		// A guarantee of some models and of CPUs does not cover other models.
		gpus := d.At(resource.GPUIndex)
		for _, i := range q.byModel {
			gpus -= d.At(i)
		}
		return gpus <= 0
	}
	return asks
}

// Covers reports whether q's own guarantee has room for d beside all that q has planned.
func (q *Queue) Covers(d resource.Demand) bool { return q.within(q.Planned, d) }

// Spare reports whether any of q's guarantee is unused.
func (q *Queue) Spare() bool {
	return slices.ContainsFunc(q.Guarantee, func(g resource.Part) bool { return g.Amount > q.Planned.At(g.Index) })
}

// Owed returns the depth of the deepest queue above leaf q that Covers d, or 0.
func (q *Queue) Owed(d resource.Demand) int {
	for _, g := range q.guarantors {
		if g.Covers(d) {
			return g.Depth
		}
	}
	return 0
}

// CanPin reports whether a pinned share of leaf q would be seated where no other queue can evict it.
func (q *Queue) CanPin(d resource.Demand) bool {
	probe := &Share{Leaf: q, Demand: d, Pinned: true}
	return q.Safe == 0 || slices.ContainsFunc(q.guarantors, func(g *Queue) bool {
		_, ok := g.makeRoom(probe)
		return ok && g.Depth >= q.Safe
	})
}

// CouldPin is CanPin for an idle tree, with the guarantees as they have shrunk.
func (q *Queue) CouldPin(d resource.Demand) bool {
	return q.Safe == 0 || slices.ContainsFunc(q.guarantors, func(g *Queue) bool { return g.Depth >= q.Safe && g.within(nil, d) })
}

// Shelters returns the configured guarantees that could make a job of leaf q safe, deepest first.
func (q *Queue) Shelters() []*Queue {
	return slices.DeleteFunc(slices.Clone(q.guarantors), func(g *Queue) bool { return g.Depth < q.Safe })
}

// CouldCover reports whether q's configured guarantee would cover d if q were idle.
func (q *Queue) CouldCover(d resource.Demand) bool {
	idle := Queue{Guarantee: q.Promised, byModel: q.byModel}
	return idle.within(nil, d)
}

// Add counts a share as planned and seats it as deeply as it can. Call Settle once all changes are made.
func (t *Tree) Add(s *Share) {
	t.Restore(s, 0)
	for _, q := range s.Leaf.guarantors {
		if s.Core != nil && s.Core.Cover < q.Depth {
			continue
		}
		if displaced, ok := q.makeRoom(s); ok {
			for _, d := range displaced {
				t.seat(d, 0)
			}
			t.seat(s, q.Depth)
			return
		}
	}
}

// Restore counts a share as planned with the cover that it had, if that guarantee still exists.
func (t *Tree) Restore(s *Share, cover int) {
	s.Cover = 0
	s.Leaf.Plan(s.Demand, 1)
	if s.Core != nil {
		s.Core.extras = append(s.Core.extras, s)
		cover = min(cover, s.Core.Cover)
	}
	if q := s.Leaf.At(cover); q.Depth != cover || !q.HasGuarantee() || !q.within(nil, s.Demand) {
		cover = 0
	}
	t.seat(s, cover)
}

// Remove forgets a share; a core goes after its extras. Call Settle once all changes are made.
func (t *Tree) Remove(s *Share) {
	t.seat(s, 0)
	s.leaveLines()
	s.Leaf.Plan(s.Demand, -1)
	if s.Core != nil {
		s.Core.extras = sorted.Without(s.Core.extras, s)
	}
}

// Settle makes each guarantee above leaf q cover no more than it may, and no less than it can.
func (q *Queue) Settle() {
	for _, g := range q.guarantors {
		g.settle()
	}
}

func (q *Queue) settle() {
	for i := len(q.seats) - 1; i >= 0 && q.overdrawn(q.Guarantee); i = min(i, len(q.seats)) - 1 {
		if s := q.seats[i]; q.overdrawn(s.Demand) {
			q.tree.seat(s, 0)
		}
	}
	for {
		var best *Share
		for _, l := range q.lines {
			if (best == nil || compareShares(l.shares[0], best) < 0) && q.within(q.covered, l.demand) {
				best = l.shares[0]
			}
		}
		if best == nil {
			return
		}
		q.tree.seat(best, q.Depth)
	}
}

// overdrawn reports whether q covers more than its guarantee of a resource that d names.
func (q *Queue) overdrawn(d resource.Demand) bool {
	return slices.ContainsFunc(q.Guarantee, func(g resource.Part) bool {
		_, named := find(d, g.Index)
		return named && q.covered.At(g.Index) > g.Amount
	})
}

// makeRoom returns the seats that s would take from lesser shares to sit in q's guarantee.
func (q *Queue) makeRoom(s *Share) (displaced []*Share, ok bool) {
	if q.within(q.covered, s.Demand) {
		return nil, true
	}
	var rest resource.Vector
	passed := 0
	for _, seat := range slices.Backward(q.seats) {
		if seat.Pinned || (!s.Pinned && seat.Priority >= s.Priority) || passed > displaceLimit {
			break
		}
		if !s.Pinned && seat.Leaf != s.Leaf {
			passed++
			continue
		}
		if rest == nil {
			rest = slices.Clone(q.covered)
		}
		rest.Add(seat.Demand, -1)
		displaced = append(displaced, seat)
		if q.within(rest, s.Demand) {
			return displaced, true
		}
	}
	return nil, false
}

// seat sets a share's cover, and keeps its extras from being covered more deeply.
func (t *Tree) seat(s *Share, depth int) {
	before := s.Cover
	for _, q := range s.Leaf.guarantors {
		if q.Depth == before {
			q.seats = sorted.Remove(q.seats, s, compareShares)
		}
		if q.Depth == depth {
			q.seats = sorted.Insert(q.seats, s, compareShares)
		}
		if was, is := q.Depth <= before, q.Depth <= depth; was != is {
			q.accrue()
			q.covered.Add(s.Demand, cmp.Compare(depth, before))
			q.standingKnown = false
		}
	}
	s.Cover = depth
	s.joinLines()
	if before == depth {
		return
	}
	if !s.isMoved {
		s.isMoved = true
		t.moved = append(t.moved, s)
	}
	for _, extra := range s.extras {
		if extra.Cover > depth {
			t.seat(extra, 0)
		}
		extra.joinLines()
	}
}

// joinLines puts s in line at each guarantee that would cover it more deeply, and at no other.
func (s *Share) joinLines() {
	for _, q := range s.Leaf.guarantors {
		s.standInLine(q, q.Depth > s.Cover && (s.Core == nil || s.Core.Cover >= q.Depth))
	}
}

func (s *Share) leaveLines() {
	for _, q := range s.Leaf.guarantors {
		s.standInLine(q, false)
	}
}

func (s *Share) standInLine(q *Queue, stands bool) {
	bit := uint32(1) << q.Depth
	if stands == (s.listed&bit != 0) {
		return
	}
	s.listed ^= bit
	l := q.line(s.Demand)
	switch {
	case l == nil:
		q.lines = append(q.lines, &line{s.Demand, []*Share{s}})
	case stands:
		l.shares = sorted.Insert(l.shares, s, compareShares)
	case len(l.shares) == 1:
		q.lines = sorted.Without(q.lines, l)
	default:
		l.shares = sorted.Remove(l.shares, s, compareShares)
	}
}

func (q *Queue) line(d resource.Demand) *line {
	for _, l := range q.lines {
		if slices.Equal(l.demand, d) {
			return l
		}
	}
	return nil
}

// StandIns yields the shares, equal to s, that could take its seat and are covered no deeper than depth.
func (s *Share) StandIns(depth int) iter.Seq[*Share] {
	return func(yield func(*Share) bool) {
		l := s.Leaf.At(s.Cover).line(s.Demand)
		if l == nil {
			return
		}
		first, _ := slices.BinarySearchFunc(l.shares, &Share{Priority: s.Priority}, compareShares)
		for _, other := range l.shares[first:] {
			if other.Priority != s.Priority || (other.Cover <= depth && !yield(other)) {
				return
			}
		}
	}
}

// Swap gives the seat of s to one of its StandIns.
func (t *Tree) Swap(s, standIn *Share) {
	depth := s.Cover
	t.seat(s, 0)
	t.seat(standIn, depth)
}

// Moved hands over the shares whose Cover changed since the last call.
// The slice is valid until the next change.
func (t *Tree) Moved() []*Share {
	moved := t.moved
	t.moved = t.moved[:0]
	for _, s := range moved {
		s.isMoved = false
	}
	return moved
}

// HasLine reports whether any share beneath q is beyond its guarantee.
func (q *Queue) HasLine() bool { return len(q.lines) > 0 }
