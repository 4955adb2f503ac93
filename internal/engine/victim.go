package engine

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/quota"
	"allot.dev/allot/internal/resource"
)

// victim is a whole job, one spare worker of an elastic job, or a claim whose job has yet to start.
type victim struct {
	job    *job
	single *worker
	claim  *reservation
	harm

	// The rest is filled in by justify.
	cause   model.Cause
	workers []*worker
	demand  resource.Demand
	meet    int // the depth of the queue that it shares with the taker
	cover   int
	swaps   []swap
}

// swap hands a victim's seat in its guarantee to an equal share that stays.
type swap struct{ leaving, standIn *quota.Share }

// reachable is a quick test that rules out most jobs that cannot be victims.
func (s *search) reachable(j *job) bool {
	taker := s.bid.job
	if !j.filed.preemptible || j == taker || j.doomed > 0 || j.reservation != nil || j.trial.whole || j.trial.standsIn > 0 {
		return false
	}
	return (s.mayTake(j) || (s.move && j.Spec.Movable)) && !slices.Contains(s.banned, j) && (s.patient || s.readyAt(j) <= s.now)
}

// mayTake reports whether any reason but a move might apply to a job.
func (s *search) mayTake(j *job) bool {
	taker := s.bid.job
	switch {
	case s.lent(j):
		return true
	case j.leaf == taker.leaf:
		return j.priority() < taker.priority()
	}
	depth := max(s.owed, s.fair)
	return j.exposedTo(taker.leaf, depth) || (s.swap && depth > 0 && j.leaf.nearBorrowers(j.cover()))
}

// lent reports whether a job runs on room that the taker holds, or held until it began to plan again.
func (s *search) lent(j *job) bool {
	return (s.bid.job.reservation != nil || s.followsUp) && j.lentBy(s.bid.job)
}

// nearBorrowers reports whether the guarantee at some depth above a leaf has anything beyond it to stand in.
func (q *queue) nearBorrowers(depth int) bool { return depth > 0 && q.At(depth).HasLine() }

// readyAt returns when the taker may give a job its notice.
func (s *search) readyAt(j *job) model.Time {
	at, leaf := max(j.maturesAt(), j.SparedUntil, s.now), s.bid.job.leaf
	if at > s.now && model.Value(leaf.Settings.Urgent, false) && outranks(leaf, j.leaf) {
		return max(j.SparedUntil, s.now)
	}
	return at
}

// outranks reports whether a is of a higher tier than b where their paths part.
func outranks(a, b *queue) bool {
	depth := quota.Meet(a.Queue, b.Queue).Depth + 1
	return a != b && a.At(depth).Tier > b.At(depth).Tier
}

// candidates returns the ways to take some of the workers, which are grouped by job, least harmful first.
// The list holds until the next call.
func (s *search) candidates(workers []*worker, claims []*reservation) []victim {
	found := s.ways[:0]
	for len(workers) > 0 {
		j := workers[0].job
		n := 1
		for n < len(workers) && workers[n].job == j {
			n++
		}
		if s.steps++; s.reachable(j) {
			found = s.appendWays(found, j, workers[:n])
		}
		workers = workers[n:]
	}
	for _, r := range claims {
		if j := r.job; s.mayRevoke(r) {
			found = append(found, victim{job: j, claim: r, harm: harm{readyAt: s.now, standing: notYetStarted, priority: j.priority(), count: 1, workersFreed: 1, worst: j}})
		}
	}
	slices.SortStableFunc(found, func(a, b victim) int { return compareHarm(&a.harm, &b.harm) })
	s.ways = found
	return found
}

// mayRevoke reports whether a reservation is a claim that the taker might take: only a guaranteed first start may.
func (s *search) mayRevoke(r *reservation) bool {
	j, taker := r.job, s.bid.job
	if !s.swap || s.owed == 0 || taker.runs() {
		return false
	}
	return r.Firm && !j.pinned() && j.leaf != taker.leaf && !j.trial.whole && !slices.Contains(s.banned, j) && r.booked()
}

// harmTo returns what it costs to take some GPUs from one job.
func (s *search) harmTo(j *job, gpus resource.Amount) harm {
	h := harm{readyAt: s.readyAt(j), priority: j.priority(), count: 1, whole: 1, workersFreed: 1, worst: j}
	if !s.mayTake(j) {
		h.standing = onlyMovable
	} else if !j.filed.borrowing {
		h.standing = allocated
	}
	atStake := restartCost
	if !j.Spec.Checkpoint {
		atStake += s.now.Sub(j.Started)
	}
	h.loss = model.GPUTimeOf(gpus, atStake)
	if s.hopeful { // It is the taker's own jobs that must go, for it to end within its guarantee.
		h.standing, h.priority = borrowed, 0
		if j.leaf == s.bid.job.leaf {
			h.loss = 0
		}
	}
	return h
}

// appendWays adds the spare workers among those given, and the whole job if they are not all spare.
func (s *search) appendWays(found []victim, j *job, workers []*worker) []victim {
	way := func(single *worker, gpus resource.Amount) victim {
		v := victim{job: j, single: single, harm: s.harmTo(j, gpus)}
		if single != nil {
			v.whole, v.rank = 0, single.Group*model.MaxWorkers+single.Index
		}
		return v
	}
	whole := len(j.shares) == 1 && slices.ContainsFunc(workers, (*worker).stays)
	if len(j.shares) > 1 {
		spare, left := j.staying(), len(j.shares)-1-int(j.trial.singles)
		for g, needed := range j.needed() {
			spare[g] -= needed
		}
		for _, w := range slices.Backward(workers) {
			switch {
			case !w.stays() || w.taken:
			case spare[w.Group] > 0 && left > 0:
				spare[w.Group], left = spare[w.Group]-1, left-1
				found = append(found, way(w, w.charge.At(resource.GPUIndex)))
			default:
				whole = true
			}
		}
		whole = whole || (s.move && j.Spec.Movable)
	}
	if whole {
		found = append(found, way(nil, j.filed.holds.At(resource.GPUIndex)))
	}
	return found
}

// justify returns the candidate with the reason for which it may be evicted as things stand, or nil.
func (s *search) justify(v victim) *victim {
	j := v.job
	if j.trial.whole || j.trial.standsIn > 0 {
		return nil
	}
	shares := v.gather()
	if !s.budgetsAllow(&v) {
		return nil
	}
	v.meet = quota.Meet(j.leaf.Queue, s.bid.job.leaf.Queue).Depth
	for _, share := range shares {
		v.cover = max(v.cover, share.Cover)
	}
	if v.cause = s.causeFor(&v, shares); v.cause != "" {
		return &v
	}
	if whole := v.single == nil && v.claim == nil && j.trial.singles == 0; whole && s.mayMove(j) {
		v.cause, v.standing, v.swaps = model.CauseMove, onlyMovable, nil
		return &v
	}
	return nil
}

// gather fills in what a victim holds, and returns the shares that its job would lose.
func (v *victim) gather() []*quota.Share {
	j := v.job
	switch {
	case v.claim != nil:
		v.demand = v.claim.demand
		if j.runs() {
			return j.shares[max(len(j.shares)-len(v.claim.holds), 0):]
		}
		return j.shares
	case v.single != nil:
		v.workers, v.demand = []*worker{v.single}, v.single.charge
		last := j.spareShare(v.single.charge)
		return j.shares[last : last+1]
	}
	if v.workers = slices.DeleteFunc(slices.Clone(j.workers), func(w *worker) bool { return !w.stays() || w.taken }); len(v.workers) == len(j.workers) && j.reservation == nil {
		v.demand = j.filed.holds
	} else {
		for _, w := range v.workers {
			v.demand = v.demand.Plus(w.charge, 1)
		}
	}
	return j.shares[:len(j.shares)-int(j.trial.singles)]
}

// spareShare returns the place of the share that the job would lose with one more spare worker of this size.
func (j *job) spareShare(charge resource.Demand) int {
	skip := 0
	if j.trial.singles > 0 {
		for _, w := range j.workers {
			if w.taken && slices.Equal(w.charge, charge) {
				skip++
			}
		}
	}
	for i := len(j.shares) - 1; i > 0; i-- {
		if slices.Equal(j.shares[i].Demand, charge) {
			if skip--; skip < 0 {
				return i
			}
		}
	}
	return len(j.shares) - 1 - int(j.trial.singles)
}

func (s *search) causeFor(v *victim, shares []*quota.Share) model.Cause {
	j, taker := v.job, s.bid.job
	lent := v.claim == nil && s.lent(j)
	if j.leaf == taker.leaf {
		switch {
		case j.priority() < taker.priority() && (!taker.filed.barred || v.cover <= s.owed):
			return model.CausePriority
		case lent:
			return model.CauseBackfill
		}
		return ""
	}
	var cause model.Cause
	switch {
	case s.owed > v.meet:
		cause = model.CauseReclaim
	case lent && v.cover == 0:
		return model.CauseBackfill
	case v.claim == nil && s.fair > v.meet && (s.policy.Rebalance == model.RebalanceAlways || outranks(taker.leaf, j.leaf)) && beyondFairShare(v):
		cause = model.CauseRebalance
	default:
		return ""
	}
	if v.cover > v.meet && (!s.swap || v.claim != nil || !s.findStandIns(v, shares)) {
		return ""
	}
	return cause
}

func beyondFairShare(v *victim) bool {
	v.job.leaf.Try(v.demand, -1)
	defer v.job.leaf.Try(v.demand, 1)
	return v.job.leaf.Fair(v.demand) <= v.meet
}

// findStandIns finds, for each share that a guarantee on the victim's side covers, an equal one to take its seat.
func (s *search) findStandIns(v *victim, shares []*quota.Share) bool {
	for _, share := range slices.Backward(shares) {
		if share.Cover <= v.meet {
			continue
		}
		found := false
		for other := range share.StandIns(v.meet) {
			s.steps++
			j := s.bySeq[other.Job]
			used := func(w swap) bool { return w.standIn == other }
			if j == v.job || !j.runs() || j.reservation != nil || j.doomed > 0 || j.trial.whole || j.trial.singles > 0 || j.on(s.scope) ||
				slices.ContainsFunc(v.swaps, used) || slices.ContainsFunc(s.swaps, used) {
				continue
			}
			v.swaps, found = append(v.swaps, swap{share, other}), true
			break
		}
		if !found {
			return false
		}
	}
	v.standing = allocated
	return true
}

func (j *job) on(n *placement.Node) bool {
	return n != nil && slices.ContainsFunc(j.workers, func(w *worker) bool { return w.alloc.Node == n })
}
