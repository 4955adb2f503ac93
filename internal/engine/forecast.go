package engine

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
)

const (
	// leastRemaining is added to the guess at how long a job with no time limit will go on.
	leastRemaining = 10 * model.Minute
	// nodesWorthComparing is how many nodes, beyond one a worker, a reservation chooses among.
	nodesWorthComparing = 256
)

// yields reports whether the holder of a reservation could evict job j.
func yields(j, holder *job, guaranteed bool) bool {
	switch {
	case !j.filed.preemptible || holder.Spec.Meek:
		return false
	case j.leaf == holder.leaf:
		return j.priority() < holder.priority() || j.lentBy(holder)
	}
	return (guaranteed && j.filed.borrowing) || (j.lentBy(holder) && j.cover() == 0)
}

func (j *job) lentBy(holder *job) bool {
	return !holder.filed.barred && slices.Contains(j.LentBy, holder.Spec.ID)
}

// departure is a guess at when a worker's room will be free.
type departure struct {
	worker *worker
	at     model.Time
}

// emptyAt guesses when a node will be clear for a holder, and adds each worker's departure to list.
// A job with no time limit is taken to run as long again as it has. Their times add up,
// because the last of several such jobs ends later than any one would.
func (e *Engine) emptyAt(holder *job, guaranteed bool, n *placement.Node, list *[]departure) model.Time {
	var buffer [16]departure
	leaving := buffer[:0]
	for _, w := range e.host(n).workers {
		switch j := w.job; {
		case !w.stays():
		case yields(j, holder, guaranteed):
			leaving = append(leaving, departure{w, e.now})
		case j.deadline() != model.Never:
			leaving = append(leaving, departure{w, j.deadline()})
		default:
			leaving = append(leaving, departure{w, e.now.Add(e.now.Sub(j.Started) + leastRemaining)})
		}
	}
	slices.SortStableFunc(leaving, func(a, b departure) int { return cmp.Compare(a.at, b.at) })
	last, guessed := e.now, model.Duration(0)
	for i, d := range leaving {
		if d.at > e.now && d.worker.job.deadline() == model.Never {
			guessed += d.at.Sub(e.now)
			leaving[i].at = e.now.Add(guessed)
		}
		last = max(last, leaving[i].at)
	}
	if list != nil {
		*list = append(*list, leaving...)
	}
	return last
}

// soonestRoom places a bid where it looks to fit first, apart from other reservations if it can be.
func (e *Engine) soonestRoom(b *bid) []hold {
	type prospect struct {
		node *placement.Node
		at   model.Time
	}
	var prospects []prospect
	all := e.cluster.Nodes()
	e.steps += len(all)
	for i, n := range all {
		if e.anyRoom(&b.ask, all[i:i+1], 0) {
			prospects = append(prospects, prospect{n, e.emptyAt(b.job, b.owed > 0, n, nil)})
		}
	}
	sizes := []int{len(prospects)}
	if few := b.workers() + nodesWorthComparing; few < len(prospects) {
		reserved := func(p prospect) int { return min(len(e.host(p.node).reservations), 1) }
		slices.SortStableFunc(prospects, func(a, b prospect) int { return cmp.Or(reserved(a)-reserved(b), cmp.Compare(a.at, b.at)) })
		sizes = []int{few, len(prospects)}
	}
	for _, size := range sizes {
		var departures []departure
		for _, p := range prospects[:size] {
			e.emptyAt(b.job, b.owed > 0, p.node, &departures)
		}
		slices.SortStableFunc(departures, func(a, b departure) int { return cmp.Compare(a.at, b.at) })
		for _, view := range [...]placement.Books{planned | soft, placement.Staying} {
			if allocs := e.placeAfter(&b.request, view, departures); allocs != nil {
				return b.holds(allocs)
			}
		}
	}
	return nil
}

// placeAfter places a request once as few of the departures as it takes have happened.
func (e *Engine) placeAfter(request *placement.Request, view placement.Books, departures []departure) []*placement.Alloc {
	gone := 0
	advance := func(to int) {
		for ; gone < to; gone++ {
			e.cluster.Book(departures[gone].worker.alloc, placement.Present)
		}
		for ; gone > to; gone-- {
			e.cluster.Book(departures[gone-1].worker.alloc, running)
		}
	}
	defer advance(0)
	low, high := 0, 0
	for ; !e.cluster.Fits(request, view); advance(high) {
		if high == len(departures) {
			return nil
		}
		low, high = high+1, min(2*high+1, len(departures))
	}
	for low < high {
		if advance((low + high) / 2); e.cluster.Fits(request, view) {
			high = gone
		} else {
			low = gone + 1
		}
	}
	advance(high)
	e.steps += 2 * high
	return e.cluster.Place(request, view)
}

// outlook returns the time before which time limits say that a soft reservation cannot be met,
// and whether something without a limit stands in its way. The reservation is hidden meanwhile.
func (e *Engine) outlook(r *reservation) (readyAt model.Time, open bool) {
	wait := func(jobs []*job, leave func(j *job, sign int), met func() bool) {
		e.steps += len(jobs)
		endOf := func(j *job) model.Time {
			if yields(j, r.job, r.Guaranteed) {
				return 0
			}
			return j.deadline()
		}
		jobs = slices.DeleteFunc(jobs, func(j *job) bool { return endOf(j) == model.Never })
		slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(endOf(a), endOf(b)) })
		gone := 0
		for ; gone < len(jobs) && !met(); gone++ {
			leave(jobs[gone], 1)
		}
		if !met() {
			open = true
		} else if gone > 0 {
			readyAt = max(readyAt, endOf(jobs[gone-1]))
		}
		for _, j := range jobs[:gone] {
			leave(j, -1)
		}
	}
	for _, n := range nodesOf(r.holds) {
		here := slices.DeleteFunc(slices.Clone(r.holds), func(h hold) bool { return h.alloc.Node != n })
		wait(e.jobsOn(n), func(j *job, sign int) { e.vacate(j, n, sign) }, func() bool { return e.admitsAll(here, planned) })
	}
	if block, blocked := r.job.leaf.Blocks(r.demand, 0); blocked {
		leave := func(j *job, sign int) {
			for _, s := range j.shares {
				j.leaf.Try(s.Demand, -sign)
			}
		}
		wait(e.queues[block.Queue.ID].runningBeneath(nil), leave, func() bool { return !e.blocked(r.job, r.demand, 0) })
	}
	return readyAt, open
}

// vacate takes a job's workers on one node out of the plans for a trial, or with -1 puts them back.
func (e *Engine) vacate(j *job, n *placement.Node, sign int) {
	books := running
	if sign > 0 {
		books = placement.Present
	}
	for _, w := range e.host(n).workers {
		if w.job == j && w.stays() {
			e.cluster.Book(w.alloc, books)
		}
	}
}

// jobsOn returns the jobs with a worker that is to stay on a node.
func (e *Engine) jobsOn(n *placement.Node) (jobs []*job) {
	for _, w := range e.host(n).workers {
		if w.stays() {
			jobs = append(jobs, w.job)
		}
	}
	return slices.Compact(jobs)
}

func (q *queue) runningBeneath(jobs []*job) []*job {
	for _, child := range q.children {
		jobs = child.runningBeneath(jobs)
	}
	return append(jobs, q.running...)
}

func (e *Engine) roomOn(n *placement.Node) func(*placement.Shape) bool {
	return func(shape *placement.Shape) bool { return shape.HasRules() || e.cluster.Room(n, shape, loose, 1) > 0 }
}
