package checker

import (
	"math"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// account is what has a share: a queue, or one user of a leaf.
type account struct {
	path   model.QueuePath
	ofUser bool
	user   model.User
	// removed tells a leaf that is no longer configured from the parent that it may have become.
	removed bool
}

func (q *queue) account() account { return account{path: q.path, removed: q.removed} }

func (q *queue) accountOf(user model.User) account {
	return account{path: q.path, ofUser: true, user: user}
}

// owner returns the queue of an account, or nil.
func (c *Checker) owner(a account) *queue {
	for _, q := range c.queues {
		if q.path == a.path && (a.ofUser || q.removed == a.removed) {
			return q
		}
	}
	return nil
}

// span holds a figure, in thousandths of a GPU, that the rules fix only so far.
type span struct{ low, high float64 }

// spans has a span for each model, and under gpu their sum.
type spans [gpuB + 1]span

var models = []int{gpuA, gpuB}

// modelOf returns the one model of these workers' GPUs; gpu if they have none, or a mix.
func modelOf(s scene) int {
	switch all := s.total(); {
	case all[gpu] == 0:
	case all[gpuA] == all[gpu]:
		return gpuA
	case all[gpuB] == all[gpu]:
		return gpuB
	}
	return gpu
}

// borrowing is the load of an account's workers that its guarantee neither covers nor would cover.
// Which jobs have the cover is the scheduler's to choose, and the span allows for every choice.
func (c *Checker) borrowing(a account, s scene) (b spans) {
	q := c.owner(a)
	var load amounts
	var beyondGPUs resource.Amount
	for _, w := range s {
		if a.ofUser && (w.job.spec.Queue != a.path || w.job.spec.User != a.user) || !a.ofUser && !q.contains(w.job.queue) {
			continue
		}
		load[c.nodes[w.node].model] += w.use.load()
		beyondGPUs += w.use.load() - w.use[gpu]
	}
	for _, m := range models {
		var least, most resource.Amount
		if !a.ofUser && q.promised != unlimited {
			most = max(q.promised[gpu], max(q.promised[gpuA], 0)+max(q.promised[gpuB], 0)) + beyondGPUs
			if bound := q.narrow.bound; load[m] == load[gpuA]+load[gpuB] && bound[gpu] != unnamed && bound[m] == unnamed {
				least = bound[gpu]
			}
		}
		b[m] = span{float64(max(load[m]-most, 0)), float64(max(load[m]-least, 0))}
		b[gpu] = span{b[gpu].low + b[m].low, b[gpu].high + b[m].high}
	}
	return b
}

// remember adds the time up to until to each account's decayed mean.
func (c *Checker) remember(until model.Time) {
	halfLife := c.config.Policy.HalfLife
	if halfLife == 0 {
		return
	}
	// No rule says whether a victim counts while it waits for its notice, or once it has failed to exit.
	firm := c.heldForOthers(nil, true)
	least, most := c.withoutDoomed(c.workers.staying()).with(firm), c.lingering().with(firm)
	for _, w := range most {
		c.open(w.job.queue.accountOf(w.job.spec.User))
		for q := w.job.queue; q != nil; q = q.parent {
			c.open(q.account())
		}
	}
	kept := math.Exp2(-float64(until.Sub(c.now)) / float64(halfLife))
	for a, past := range c.past {
		var low, high spans
		if c.owner(a) != nil {
			low = c.borrowing(a, least)
			if high = low; len(least) < len(most) {
				high = c.borrowing(a, most)
			}
		}
		for m := range past {
			past[m] = span{past[m].low*kept + low[m].low*(1-kept), past[m].high*kept + high[m].high*(1-kept)}
		}
	}
}

func (c *Checker) open(a account) {
	if c.past[a] == nil {
		c.past[a] = &spans{}
	}
}

// forget allows for any reading of what a new configuration does to the past: it may be kept, or dropped.
func (c *Checker) forget() {
	for _, past := range c.past {
		for m := range past {
			past[m].low = 0
		}
	}
}

func (c *Checker) pastOf(a account, m int) (past span) {
	if c.config.Policy.HalfLife == 0 {
		return past
	}
	if own := c.past[a]; own != nil {
		past = own[m]
	}
	// A queue may keep its past when it is removed, or comes back.
	if a.removed = !a.removed; c.past[a] != nil {
		past.high += c.past[a][m].high
	}
	return past
}
