package sim

import "math/rand/v2"

// Chaos makes things go wrong at random. Each rate is a chance from 0 to 1, and the same Seed gives the same run.
type Chaos struct {
	Seed uint64
	// Refused and Lost are the chances that a job's start or stop is refused, or never arrives.
	Refused, Lost float64
	// Deaf is the chance that a job ignores its notice until it is killed.
	Deaf float64
	// Restarts is the chance that the engine is rebuilt from its facts between a plan and its actions.
	Restarts float64
}

// dice has no source in a run without chaos.
type dice struct{ random *rand.Rand }

func newDice(c Chaos) dice {
	if c == (Chaos{Seed: c.Seed}) {
		return dice{}
	}
	return dice{rand.New(rand.NewPCG(c.Seed, 0))}
}

func (d dice) roll(chance float64) bool { return chance > 0 && d.random.Float64() < chance }
