package placement

import "allot.dev/allot/internal/model"

type mix struct{}

// Observe tells packing of submitted workers.
func (c *Cluster) Observe(s *Shape, count int) {}

// Mix returns the kinds of worker seen so far.
func (c *Cluster) Mix() model.Mix { return model.Mix{} }

// LoadMix replaces the kinds of worker seen so far.
func (c *Cluster) LoadMix(m model.Mix) {}
