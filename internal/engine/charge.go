package engine

import (
	"slices"

	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sorted"
)

func chargeOf(holds []hold) resource.Demand {
	var total resource.Demand
	for _, h := range holds {
		total = total.Plus(h.alloc.Charge(), 1)
	}
	return total
}

// parts returns what the job's queue is to be charged: first its minimum gang, then each further worker.
func (j *job) parts() []resource.Demand {
	claim := j.claim()
	if !j.runs() && claim == nil {
		return nil
	}
	parts, needed, hasCore := make([]resource.Demand, 1), j.needed(), false
	add := func(group int, charge resource.Demand) {
		if needed[group] > 0 {
			needed[group]--
			parts[0], hasCore = parts[0].Plus(charge, 1), true
		} else {
			parts = append(parts, charge)
		}
	}
	for _, w := range j.workers {
		if w.stays() {
			add(w.Group, w.charge)
		}
	}
	if claim != nil {
		for _, h := range claim.holds {
			add(h.group, h.alloc.Charge())
		}
	}
	if !hasCore {
		return parts[1:]
	}
	return parts
}

// covers returns the cover of each of the job's parts. Unlike spare workers may have come in another order.
func (j *job) covers() (covers []int) {
	shares := j.shares
	if len(shares) > 2 && slices.ContainsFunc(shares[2:], func(s *quota.Share) bool { return !slices.Equal(s.Demand, shares[1].Demand) }) {
		shares = slices.Clone(shares)
		for _, part := range j.parts() {
			if i := slices.IndexFunc(shares, func(s *quota.Share) bool { return slices.Equal(s.Demand, part) }); i >= 0 {
				covers, shares = append(covers, shares[i].Cover), slices.Delete(shares, i, i+1)
			}
		}
	}
	for _, s := range shares {
		covers = append(covers, s.Cover)
	}
	return covers
}

// recharge makes the job's shares match its workers. Shares that still match keep their seats.
// covers, from a stored record, are the seats to take again.
func (e *Engine) recharge(j *job, covers []int) {
	parts := j.parts()
	if len(parts) == 0 && len(j.shares) == 0 {
		return
	}
	restoring := len(covers) == len(parts)
	var kept, dropped []*quota.Share
	sameCore := len(parts) > 0 && len(j.shares) > 0 && slices.Equal(parts[0], j.shares[0].Demand)
	for _, s := range j.shares {
		if i := slices.IndexFunc(parts, func(d resource.Demand) bool { return slices.Equal(d, s.Demand) }); i == 0 && sameCore {
			kept, parts = append(kept, s), parts[1:]
		} else if i > 0 && sameCore {
			kept, parts = append(kept, s), slices.Delete(parts, i, i+1)
		} else {
			dropped = append(dropped, s)
		}
	}
	if len(parts) == 0 && len(dropped) == 0 {
		return
	}
	if !sameCore && len(parts) > 0 && len(dropped) > 0 && noMoreThan(parts[0], dropped[0].Demand) {
		covers = []int{dropped[0].Cover} // A gang that only shrank keeps its seat.
	} else if !restoring {
		covers = nil
	}
	for _, s := range slices.Backward(dropped) {
		e.tree.Remove(s)
	}
	j.shares = kept
	for i, demand := range parts {
		s := &quota.Share{Leaf: j.leaf.Queue, Demand: demand, Pinned: j.pinned(), Priority: j.priority(), Job: j.Seq}
		if n := len(j.shares); n > 0 {
			s.Core, s.Part = j.shares[0], j.shares[n-1].Part+1
		}
		j.shares = append(j.shares, s)
		if i < len(covers) {
			e.tree.Restore(s, covers[i])
		} else {
			e.tree.Add(s)
		}
	}
	if !e.loading {
		j.leaf.Settle()
	}
	e.usageChanged(j.leaf)
}

// discharge drops all of a job's shares, as when it ends or changes its queue.
func (e *Engine) discharge(j *job) {
	if len(j.shares) == 0 {
		return
	}
	for _, s := range slices.Backward(j.shares) {
		e.tree.Remove(s)
	}
	j.shares = nil
	j.leaf.Settle()
	e.usageChanged(j.leaf)
}

func noMoreThan(a, b resource.Demand) bool {
	return !slices.ContainsFunc(a, func(p resource.Part) bool { return p.Amount > b.At(p.Index) })
}

// absorb takes in what the queue tree did of its own accord: seats that changed hands, and totals that moved.
func (e *Engine) absorb() {
	for _, q := range e.tree.Changed() {
		e.queues[q.ID].touch()
	}
	for _, s := range e.tree.Moved() {
		j := e.bySeq[s.Job]
		if j == nil {
			continue
		}
		e.store(j)
		if borrowing := j.filed.preemptible && j.exposed(); borrowing != j.filed.borrowing {
			j.filed.borrowing = borrowing
			if borrowing {
				e.borrowers = sorted.Insert(e.borrowers, j, compareExposure)
			} else {
				e.borrowers = sorted.Remove(e.borrowers, j, compareExposure)
			}
			e.announce(j)
		}
		e.shiftAll(j.workers)
	}
}
