package quota

import (
	"slices"

	"allot.dev/allot/internal/resource"
)

// SetCapacity tells the tree what is alive; a resource that is not counted everywhere is Unbounded.
// counted is the same without that mark. It reports whether the guarantees changed.
func (t *Tree) SetCapacity(live, counted resource.Vector) bool {
	t.live, counted = slices.Clone(live), slices.Clone(counted)
	for _, pool := range t.Root.Max {
		t.live.Set(pool.Index, pool.Amount)
		counted.Set(pool.Index, pool.Amount)
	}
	// All of a rare model is not a dominant share of the cluster.
	t.capacity = slices.DeleteFunc(counted.Demand(), func(p resource.Part) bool {
		_, isModel := t.reg.Name(p.Index).Model()
		return isModel
	})
	t.demandEpoch++
	t.Root.capacityEpoch++

	room := make(resource.Demand, len(t.guaranteed))
	for i, p := range t.guaranteed {
		room[i] = resource.Part{Index: p.Index, Amount: min(p.Amount, t.live.At(p.Index))}
	}
	if t.Root.Promised != nil && slices.Equal(room, t.Root.Promised) {
		return false
	}
	t.Root.Promised = room
	t.shrink(t.Root, room)
	for _, q := range slices.Backward(t.Queues[1:]) {
		q.settle()
	}
	return true
}

// Shrunk returns what the guarantees add up to and what is alive, for the resources that fall short.
func (t *Tree) Shrunk() (promised, alive resource.Demand) {
	for i, p := range t.guaranteed {
		if t.Root.Promised[i].Amount < p.Amount {
			promised, alive = append(promised, p), append(alive, t.Root.Promised[i])
		}
	}
	return promised, alive
}

// shrink scales the guarantees beneath parent, in proportion, until they fit in room.
func (t *Tree) shrink(parent *Queue, room resource.Demand) {
	var sum resource.Demand
	for _, q := range parent.Children {
		sum = sum.Plus(q.Promised, 1)
	}
	parent.kept = nil
	for _, q := range parent.Children {
		q.Guarantee = slices.Clone(q.Promised)
		for i, p := range q.Guarantee {
			if total, have := sum.At(p.Index), room.At(p.Index); total > have {
				q.Guarantee[i].Amount = resource.MulDiv(p.Amount, have, total)
			}
		}
		q.floor = nil
		for _, p := range q.lend {
			if floor := q.Guarantee.At(p.Index) - p.Amount; floor > 0 {
				q.floor = append(q.floor, resource.Part{Index: p.Index, Amount: floor})
			}
		}
		t.shrink(q, q.Guarantee)
		for _, p := range q.Guarantee {
			parent.kept.Set(p.Index, parent.kept.At(p.Index)+q.unlent(p.Index))
		}
		q.markChanged()
	}
}
