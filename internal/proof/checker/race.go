package checker

import (
	"math"

	"allot.dev/allot/internal/model"
)

// tolerance is promise 10's "within 20%".
const tolerance = 0.2

// race is the GPU time of rivals that always have work: sibling leaves, or the users of one leaf.
type race struct {
	rivals []*model.JobSpec
	served []float64
}

// BeginRace starts to count the GPU time of each rival's queue and user. The caller keeps them all in work.
func (c *Checker) BeginRace(rivals []*model.JobSpec) {
	c.race = &race{rivals, make([]float64, len(rivals))}
}

func (r *race) run(s scene, span model.Duration) {
	if r == nil {
		return
	}
	for _, w := range s {
		for i, rival := range r.rivals {
			if w.job.spec.Queue == rival.Queue && w.job.spec.User == rival.User {
				r.served[i] += float64(w.compute()) * float64(span)
			}
		}
	}
}

// EndRace returns the breach of promise 10, or nil.
func (c *Checker) EndRace() *Breach {
	r := c.race
	c.race = nil
	var served, weights float64
	for i, rival := range r.rivals {
		served, weights = served+r.served[i], weights+float64(c.leaf(rival.Queue).weight())
	}
	for i, rival := range r.rivals {
		if part := r.served[i] / (served * float64(c.leaf(rival.Queue).weight()) / weights); math.Abs(part-1) > tolerance {
			c.fail(WeightsHold, "unfair", "user %q of %s gets %.2f of its weight's GPU time", rival.User, rival.Queue, part)
		}
	}
	return c.breach
}
