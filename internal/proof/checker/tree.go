package checker

import (
	"cmp"
	"reflect"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

type queue struct {
	path          model.QueuePath
	parent        *queue // Nil at the top.
	settings      model.QueueSettings
	leaf, removed bool
	// promised is the guarantee as configured, and guarantee what live capacity allows of it.
	promised, guarantee amounts
	max, lend, share    amounts
	// used is the GPU time of the budget's period. Of that, spent fell while the queue had a budget.
	used, spent model.GPUTime
}

// plant builds the queues from the configuration.
func (c *Checker) plant(reported []model.QueueStatus) {
	old := c.queues
	c.queues, c.stale = nil, false
	// An override that the configuration no longer allows is dropped, with a record.
	c.overrides = slices.DeleteFunc(c.overrides, func(o model.Override) bool { return !stands(o, reported) })
	top := c.config.Queues
	if len(top) == 0 {
		top = []model.Queue{{Name: string(model.DefaultQueue)}}
	}
	c.grow(top, nil, "")
	for _, status := range reported {
		if status.Removed {
			c.addRemoved(status.Path)
		} else if q := c.queue(status.Path); q != nil {
			q.guarantee = amountsOf(status.Guarantee, unnamed)
		}
	}
	for _, was := range old {
		if q := c.queue(was.path); q != nil {
			if q.used = max(q.used, was.used); q.settings.Budget != nil && !was.removed {
				q.spent = was.spent
			}
		}
	}
	c.checkShrinking()
}

// addRemoved adds a leaf that is no longer configured. It has no settings but those of what is left above it.
func (c *Checker) addRemoved(path model.QueuePath) {
	none := amountsOf(nil, unnamed)
	q := &queue{path: path, leaf: true, removed: true, promised: none, guarantee: none, max: none, lend: none}
	for ; path != "" && q.parent == nil; path = path.Parent() {
		if above := c.queue(path); above != nil && !above.leaf {
			q.parent = above
		}
	}
	c.queues = append(c.queues, q)
}

// leaf returns the leaf at a path. A removed one may share its path with the parent that it became.
func (c *Checker) leaf(path model.QueuePath) *queue {
	for _, q := range c.queues {
		if q.path == path && q.leaf {
			return q
		}
	}
	return nil
}

// grow adds queues beneath parent, and returns the sum of their guarantees.
func (c *Checker) grow(queues []model.Queue, parent *queue, above model.QueuePath) amounts {
	sum := amountsOf(nil, unnamed)
	for _, configured := range queues {
		q := &queue{path: above.Child(configured.Name), parent: parent, settings: configured.QueueSettings, leaf: len(configured.Queues) == 0}
		s := &q.settings
		for _, o := range c.overrides {
			if o.Queue == q.path {
				s.Guarantee, s.Max = s.Guarantee.With(o.Set.Guarantee), s.Max.With(o.Set.Max)
				s.Weight, s.Tier, s.Paused = cmp.Or(o.Set.Weight, s.Weight), cmp.Or(o.Set.Tier, s.Tier), cmp.Or(o.Set.Paused, s.Paused)
			}
		}
		q.promised, q.max, q.lend = amountsOf(s.Guarantee, unnamed), amountsOf(s.Max, unnamed), amountsOf(s.Lend, unnamed)
		c.queues = append(c.queues, q)
		for r, children := range c.grow(configured.Queues, q, q.path) {
			if q.promised[r] == unnamed {
				q.promised[r] = children
			}
			if q.promised[r] != unnamed {
				sum[r] = max(sum[r], 0) + q.promised[r]
			}
		}
	}
	return sum
}

// capacity is all that the cluster has, at the most and at the least: no rule says whether
// cordoned nodes and cards that are out count as live.
func (c *Checker) capacity() (most, least amounts) {
	for n := range c.nodes {
		node := &c.nodes[n]
		if node.Down {
			continue
		}
		has := amountsOf(node.Capacity, resource.Largest)
		has[licence], has[gpu] = 0, resource.Amount(len(node.Cards))*resource.Whole
		most = most.plus(has.on(node))
		for _, card := range node.Cards {
			if card.Out != "" {
				has[gpu] -= resource.Whole
			}
		}
		if !node.Cordoned {
			least = least.plus(has.on(node))
		}
	}
	most[licence], least[licence] = c.config.Policy.Pools[Licence], c.config.Policy.Pools[Licence]
	return most, least
}

// checkShrinking holds guarantees to the configuration, or to their proportion of live capacity, rounded either way.
func (c *Checker) checkShrinking() {
	most, least := c.capacity()
	for _, q := range c.queues {
		for r, promised := range q.promised {
			low, high := promised, promised
			atLeast, atMost, sum := least[r], most[r], resource.Amount(0)
			if q.parent != nil {
				atLeast, atMost = q.parent.guarantee[r], q.parent.guarantee[r]
			}
			for _, sibling := range c.queues {
				if sibling.parent == q.parent {
					sum += max(sibling.promised[r], 0)
				}
			}
			if promised > 0 && atLeast < sum {
				low = resource.MulDiv(promised, max(atLeast, 0), sum) - resource.Whole
				high = min(promised, resource.MulDiv(promised, max(atMost, 0), sum)+resource.Whole)
			}
			if g := q.guarantee[r]; g < low || g > high {
				c.fail(GuaranteesAreReal, "wrong guarantee", "%s is promised %d of %s, and has %d, outside %d to %d", q.path, promised, names[r], g, low, high)
			}
		}
	}
}

// readShares takes the fair shares, and holds them to the bounds that any fair share has.
func (c *Checker) readShares(reader Reader) {
	for _, status := range reader.Queues(c.now) {
		q := c.queue(status.Path)
		if status.Removed {
			q = c.leaf(status.Path)
		}
		if q == nil {
			continue
		}
		q.share = amountsOf(status.FairShare, 0)
		demand := amountsOf(status.Demand, 0)
		if share := q.share[gpu]; share > demand[gpu] || (q.max[gpu] != unnamed && share > q.max[gpu]) {
			c.fail(NoEvictionIsWasted, "wrong share", "%s has a share of %v, above its demand of %v or its max", q.path, status.FairShare, status.Demand)
		}
		for r := range q.share {
			if _, named := status.FairShare[names[r]]; !named && r != gpu {
				q.share[r] = unnamed
			}
		}
	}
}

// spend charges running workers to budgets, up to a time. Every checked budget is by the day, in UTC.
func (c *Checker) spend(until model.Time) {
	midnight := until - until%model.Time(model.Day)
	for _, q := range c.queues {
		if midnight > c.now {
			q.used, q.spent = 0, 0
		}
		cost := model.GPUTime(c.workers.used(q)[gpu]+c.gone.used(q)[gpu]) * model.GPUTime(until-max(c.now, midnight))
		if q.used += cost; q.settings.Budget != nil {
			q.spent += cost
		}
	}
}

func (q *queue) budget() (model.GPUTime, bool) {
	if q.settings.Budget == nil {
		return 0, false
	}
	return model.GPUTime(q.settings.Budget.GPUHours) * model.GPUTime(model.Hour), true
}

func (c *Checker) queue(path model.QueuePath) *queue {
	for _, q := range c.queues {
		if q.path == path {
			return q
		}
	}
	return nil
}

func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other != nil
}

// side lists the queues from q up to, and without, the ancestor that it shares with other.
// With no other it is the whole way to the top.
func (q *queue) side(other *queue) []*queue {
	var side []*queue
	for ; q != nil && !q.contains(other); q = q.parent {
		side = append(side, q)
	}
	return side
}

// outranks reports whether q's branch has a higher tier than other's, where the two part.
func (q *queue) outranks(other *queue) bool {
	mine, theirs := q.side(other), other.side(q)
	return len(mine) > 0 && len(theirs) > 0 &&
		model.Value(mine[len(mine)-1].settings.Tier, 0) > model.Value(theirs[len(theirs)-1].settings.Tier, 0)
}

func (q *queue) strict() bool {
	for ; q != nil; q = q.parent {
		if q.settings.Order != "" {
			return q.settings.Order == model.OrderStrict
		}
	}
	return false
}

// setter returns the nearest queue, from q upwards, that sets a field.
func setter[T comparable](q *queue, field func(*model.QueueSettings) *T) *queue {
	for q != nil && field(&q.settings) == nil {
		q = q.parent
	}
	return q
}

func inherited[T comparable](q *queue, fallback T, field func(*model.QueueSettings) *T) T {
	if q = setter(q, field); q != nil {
		return *field(&q.settings)
	}
	return fallback
}

func (c *Checker) minRuntime(q *queue) model.Duration {
	return inherited(q, c.config.Policy.MinRuntime, func(s *model.QueueSettings) *model.Duration { return s.MinRuntime })
}

func (c *Checker) grace(q *queue) model.Duration {
	return inherited(q, c.config.Policy.Grace, func(s *model.QueueSettings) *model.Duration { return s.Grace })
}

// contested reports whether the tree has any guarantee, tier or rebalancing.
func (c *Checker) contested() bool {
	return c.config.Policy.Rebalance == model.RebalanceAlways || slices.ContainsFunc(c.queues, func(q *queue) bool {
		return q.promised != amountsOf(nil, unnamed) || model.Value(q.settings.Tier, 0) != 0
	})
}

// guaranteed reports whether ask, on top of a scene, is within the guarantee of one of these queues.
func guaranteed(queues []*queue, s scene, ask amounts) bool {
	return slices.ContainsFunc(queues, func(q *queue) bool { return within(s.used(q), ask, q.guarantee) })
}

// stands reports whether what an override sets is still shown as overridden.
func stands(o model.Override, reported []model.QueueStatus) bool {
	return slices.ContainsFunc(reported, func(status model.QueueStatus) bool {
		return status.Path == o.Queue && slices.ContainsFunc(status.Overrides, func(shown model.Override) bool {
			return shown.Until == o.Until && reflect.DeepEqual(shown.Set.With(o.Set), shown.Set.With(model.QueueSettings{}))
		})
	})
}

// mayBeFair reports whether ask stays within q's fair share of something that it asks for.
// A share of what nobody lacks does not bind, and no rule says which resources those are.
func (q *queue) mayBeFair(used, ask amounts) bool {
	for r := range gpuA {
		if ask[r] > 0 && (q.share[r] == unnamed || used[r]+ask[r] <= q.share[r]+1) {
			return true
		}
	}
	return false
}

// surelyFair reports whether ask stays within q's fair share of everything that it asks for.
func (q *queue) surelyFair(used, ask amounts) bool {
	for r := range gpuA {
		if ask[r] > 0 && used[r]+ask[r] > q.share[r] {
			return false
		}
	}
	return true
}

// sharesDrift reports whether fair shares follow past use. They then move while a plan is made,
// so those that are read after it cannot judge it.
func (c *Checker) sharesDrift() bool { return c.config.Policy.HalfLife > 0 }
