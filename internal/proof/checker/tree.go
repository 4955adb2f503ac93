package checker

import (
	"cmp"
	"math"
	"reflect"
	"slices"

	"allot.dev/allot/internal/model"
)

type queue struct {
	path          model.QueuePath
	parent        *queue // Nil at the top.
	settings      model.QueueSettings
	leaf, removed bool
	// promised is the guarantee as configured, and guarantee what live capacity allows of it.
	promised, guarantee amounts
	// before is the guarantee as the present decision began: one that has shrunk follows demand.
	before    amounts
	max, lend amounts
	// narrow is what the guarantee surely covers, and wide what it may.
	narrow, wide cover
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
		}
	}
	for _, was := range old {
		if q := c.queue(was.path); q != nil {
			if q.used = max(q.used, was.used); q.settings.Budget != nil && !was.removed {
				q.spent = was.spent
			}
		}
	}
}

// addRemoved adds a leaf that is no longer configured. It has no settings but those of what is left above it.
func (c *Checker) addRemoved(path model.QueuePath) {
	q := &queue{path: path, leaf: true, removed: true, promised: unlimited, guarantee: unlimited, max: unlimited, lend: unlimited}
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
	sum := unlimited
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

// stands reports whether what an override sets is still shown as overridden.
func stands(o model.Override, reported []model.QueueStatus) bool {
	return slices.ContainsFunc(reported, func(status model.QueueStatus) bool {
		return status.Path == o.Queue && slices.ContainsFunc(status.Overrides, func(shown model.Override) bool {
			return shown.Until == o.Until && reflect.DeepEqual(shown.Set.With(o.Set), shown.Set.With(model.QueueSettings{}))
		})
	})
}

// rivals returns the two siblings at which the paths of two leaves part, or nil if they are one.
func (q *queue) rivals(other *queue) (mine, theirs *queue) {
	a, b := q.side(other), other.side(q)
	if len(a) == 0 || len(b) == 0 {
		return nil, nil
	}
	return a[len(a)-1], b[len(b)-1]
}

func (q *queue) weight() model.Weight { return model.Value(q.settings.Weight, model.One) }

// tier puts weight 0 "below all others".
func (q *queue) tier() int {
	tier := model.Value(q.settings.Tier, 0)
	if q.weight() == 0 {
		tier += math.MinInt / 2
	}
	return tier
}

// outranks reports whether q's branch has a higher tier than other's, where the two part.
func (q *queue) outranks(other *queue) bool {
	mine, theirs := q.rivals(other)
	return mine != nil && mine.tier() > theirs.tier()
}

func (q *queue) order() model.Order {
	for ; q != nil; q = q.parent {
		if q.settings.Order != "" {
			return q.settings.Order
		}
	}
	return model.OrderFair
}

func (q *queue) strict() bool { return q.order() == model.OrderStrict }

// siblings returns the other children of q's parent.
func (c *Checker) siblings(q *queue) []*queue {
	return slices.DeleteFunc(slices.Clone(c.queues), func(o *queue) bool { return o == q || o.parent != q.parent })
}

// contested reports whether the tree has anything by which one queue may destroy another's work.
func (c *Checker) contested() bool {
	return c.config.Policy.Rebalance == model.RebalanceAlways ||
		slices.ContainsFunc(c.queues, func(q *queue) bool { return q.promised != unlimited || q.tier() != 0 })
}
