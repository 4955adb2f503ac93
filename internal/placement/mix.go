package placement

import (
	"cmp"
	"maps"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// The mix counts the kinds of worker seen so far. Packing goes by weights, which catch up with the
// counts only when those have grown by an eighth, so that scores stay valid in between.
type mix struct {
	kinds            map[string]*mixKind
	counted, weighed int64
	epoch            uint64
}

type mixKind struct {
	shape         *Shape
	count, weight int64
}

const (
	// The rarest kinds are dropped when there are twice this many.
	keptKinds = 256
	// Counts are halved when they reach this sum, so that the mix follows a changing load.
	mixMemory = 1 << 14
	// One gang counts as at most this many workers.
	mostPerGang = 64
)

// Observe tells packing of submitted workers.
func (c *Cluster) Observe(s *Shape, count int) {
	if !s.wantsGPU || count <= 0 {
		return
	}
	m := &c.mix
	k := m.kinds[s.gist]
	if k == nil {
		k = c.mixKind(s.spec)
		s.gist = k.shape.key
	}
	k.count += int64(min(count, mostPerGang))
	m.counted += int64(min(count, mostPerGang))
	if m.counted <= m.weighed+m.weighed/8 && len(m.kinds) < 2*keptKinds {
		return
	}
	halve, prune := m.counted >= mixMemory, len(m.kinds) >= 2*keptKinds
	for i, k := range m.commonestFirst() {
		if halve {
			k.count /= 2
		}
		if k.weight = k.count; k.count == 0 || prune && i >= keptKinds {
			delete(m.kinds, k.shape.key)
			c.Release(k.shape)
		}
	}
	m.sum()
}

// mixKind finds or adds the kind of a worker, which is only what packing reads of its shape.
// It returns nil for nonsense.
func (c *Cluster) mixKind(spec model.Shape) *mixKind {
	gist := model.Shape{Resources: resource.List{}, Models: spec.Models, MIG: spec.MIG}
	for _, name := range []resource.Name{resource.GPU, resource.GPUMemory, resource.CPU, resource.Memory} {
		gist.Resources[name] = spec.Resources[name]
	}
	s, reason := c.Shape(gist, "")
	if reason != nil {
		return nil
	}
	if c.mix.kinds[s.key] == nil {
		c.mix.kinds[s.key] = &mixKind{shape: s}
	} else {
		c.Release(s)
	}
	return c.mix.kinds[s.key]
}

func (m *mix) sum() {
	m.counted, m.weighed = 0, 0
	for _, k := range m.kinds {
		m.counted, m.weighed = m.counted+k.count, m.weighed+k.weight
	}
	m.epoch++
}

func (m *mix) commonestFirst() []*mixKind {
	return slices.SortedFunc(maps.Values(m.kinds), func(a, b *mixKind) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.shape.key, b.shape.key))
	})
}

// Mix returns the kinds of worker seen so far, at most 512. A cluster that loads it decides as this one does.
func (c *Cluster) Mix() model.Mix {
	var out model.Mix
	for _, k := range c.mix.commonestFirst() {
		out.Kinds = append(out.Kinds, model.MixKind{Shape: k.shape.spec, Count: k.count, Weight: k.weight})
	}
	return out
}

// LoadMix replaces the kinds of worker seen so far.
func (c *Cluster) LoadMix(from model.Mix) {
	for _, k := range c.mix.kinds {
		c.Release(k.shape)
	}
	clear(c.mix.kinds)
	for _, stored := range from.Kinds[:min(len(from.Kinds), 2*keptKinds)] {
		if k := c.mixKind(stored.Shape); k != nil {
			k.count, k.weight = min(max(0, stored.Count), 2*mixMemory), min(max(0, stored.Weight), 2*mixMemory)
		}
	}
	c.mix.sum()
}
