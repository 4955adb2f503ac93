package quota

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

func gpus(n resource.Amount) resource.List { return resource.List{resource.GPU: n * resource.Whole} }

func newTree(capacity resource.List, queues ...model.Queue) *Tree {
	reg := resource.NewRegistry()
	tree := New(reg, model.Config{Policy: model.DefaultPolicy(), Queues: queues}, nil, nil)
	var live resource.Vector
	live.Add(reg.Demand(capacity), 1)
	tree.SetCapacity(Capacity{Counted: live, Live: live, Promisable: live})
	tree.Shrink()
	return tree
}

func named(name string, s model.QueueSettings, children ...model.Queue) model.Queue {
	return model.Queue{Name: name, QueueSettings: s, Queues: children}
}

func TestFairShare(t *testing.T) {
	type byQueue = map[model.QueuePath]resource.Amount
	type s = model.QueueSettings
	for name, c := range map[string]struct {
		queues       []model.Queue
		demand, want byQueue
	}{
		"max-min": {
			[]model.Queue{{Name: "a"}, {Name: "b"}, {Name: "c"}}, byQueue{"a": 2, "b": 30, "c": 30}, byQueue{"a": 2, "b": 11, "c": 11},
		},
		"guarantee, then weight": {
			[]model.Queue{named("a", s{Guarantee: gpus(8)}), named("b", s{Weight: new(3 * model.One)})}, byQueue{"a": 30, "b": 30}, byQueue{"a": 12, "b": 12},
		},
		"tier, max and weight 0": {
			[]model.Queue{named("a", s{Tier: new(1), Max: gpus(10)}), {Name: "b"}, named("c", s{Tier: new(2), Weight: new(model.Weight(0))})},
			byQueue{"a": 30, "b": 9, "c": 30}, byQueue{"a": 10, "b": 9, "c": 5},
		},
		"a deep backlog buys nothing": {
			[]model.Queue{named("a", s{Weight: new(3 * model.One)}), {Name: "b"}}, byQueue{"a": 500, "b": 7000}, byQueue{"a": 18, "b": 6},
		},
		"level by level": {
			[]model.Queue{named("a", s{}, model.Queue{Name: "x"}, named("y", s{Max: gpus(2)})), {Name: "b"}},
			byQueue{"a/x": 30, "a/y": 30, "b": 30}, byQueue{"a": 12, "a/x": 10, "a/y": 2, "b": 12},
		},
		"what is not lent is not shared": {
			[]model.Queue{named("a", s{Guarantee: gpus(8), Lend: gpus(2)}), {Name: "b"}}, byQueue{"b": 30}, byQueue{"a": 0, "b": 18},
		},
	} {
		tree := newTree(gpus(24), c.queues...)
		for path, n := range c.demand {
			tree.Leaf(path).Want(tree.reg.Demand(gpus(n)), 1)
		}
		for path, n := range c.want {
			if got := tree.Queue(path).FairShare().At(resource.GPUIndex); got != n*resource.Whole {
				t.Errorf("%s: %s gets %d thousandths, want %d GPUs", name, path, got, n)
			}
		}
	}
}

// The worked example of Ghodsi et al., NSDI 2011: three tasks of one user, and two of the other.
func TestFairShareIsDRF(t *testing.T) {
	tree := newTree(resource.List{resource.CPU: 9000, resource.Memory: 18_000}, model.Queue{Name: "a"}, model.Queue{Name: "b"})
	tree.Leaf("a").Want(tree.reg.Demand(resource.List{resource.CPU: 1000, resource.Memory: 4000}), 9)
	tree.Leaf("b").Want(tree.reg.Demand(resource.List{resource.CPU: 3000, resource.Memory: 1000}), 9)
	if a, b := tree.Leaf("a").FairShare().At(resource.CPUIndex), tree.Leaf("b").FairShare().At(resource.CPUIndex); a != 3000 || b != 6000 {
		t.Errorf("CPUs: a %d, b %d", a, b)
	}
}

func TestGuaranteesShrinkInProportion(t *testing.T) {
	tree := newTree(gpus(12),
		named("a", model.QueueSettings{Guarantee: gpus(16)}, named("x", model.QueueSettings{Guarantee: gpus(4)})),
		named("b", model.QueueSettings{}, named("x", model.QueueSettings{Guarantee: gpus(6)}), named("y", model.QueueSettings{Guarantee: gpus(2)})))
	for path, want := range map[model.QueuePath]resource.Amount{"a": 8, "a/x": 4, "b": 4, "b/x": 3, "b/y": 1} {
		if got := tree.Queue(path).Guarantee.At(resource.GPUIndex); got != want*resource.Whole {
			t.Errorf("%s is guaranteed %d thousandths, want %d GPUs", path, got, want)
		}
	}
}

func TestEachGuaranteeCoversAllThatItCanAndNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tree := newTree(gpus(64), named("d", model.QueueSettings{Guarantee: gpus(10)}, named("a", model.QueueSettings{Guarantee: gpus(4)}), model.Queue{Name: "b"}))
		var shares []*Holding
		for step := range uint64(40) {
			if i := rapid.IntRange(0, 2*len(shares)).Draw(t, "leaves"); i < len(shares)*2/3 {
				tree.Remove(shares[i])
				shares[i].Leaf.Settle()
				shares = append(shares[:i], shares[i+1:]...)
			} else {
				s := &Holding{
					Leaf: tree.Leaf(rapid.SampledFrom([]model.QueuePath{"d/a", "d/b"}).Draw(t, "leaf")), Job: step,
					Demand:   tree.reg.Demand(gpus(resource.Amount(rapid.IntRange(1, 5).Draw(t, "gpus")))),
					Priority: model.Priority(rapid.IntRange(0, 2).Draw(t, "priority")),
				}
				tree.Add(s)
				s.Leaf.Settle()
				shares = append(shares, s)
			}
			for _, q := range []*Queue{tree.Queue("d"), tree.Queue("d/a")} {
				left, smallestOutside := q.Guarantee.At(resource.GPUIndex), resource.Unbounded
				for _, s := range shares {
					if size := s.Demand.At(resource.GPUIndex); s.Leaf.At(q.Depth) == q && s.Cover >= q.Depth {
						left -= size
					} else if s.Leaf.At(q.Depth) == q {
						smallestOutside = min(smallestOutside, size)
					}
				}
				if left < 0 || left >= smallestOutside {
					t.Fatalf("%s has %d left, and a share of %d outside", q.Path, left, smallestOutside)
				}
			}
		}
	})
}

func TestDecayMatchesTheFormula(t *testing.T) {
	const v = 1 << 50
	for _, elapsed := range []model.Duration{0, 1, 20 * model.Minute, model.Hour - 1, model.Hour, 27 * model.Hour / 2} {
		if got, want := float64(Decay(v, elapsed, model.Hour)), v*math.Exp2(-float64(elapsed)/float64(model.Hour)); math.Abs(got/want-1) > 1e-8 {
			t.Errorf("after %s: got %g, want %g", elapsed, got, want)
		}
	}
}
