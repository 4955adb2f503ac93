package model

import (
	"fmt"
	"strings"

	"allot.dev/allot/internal/resource"
)

// Config is all that an administrator tells the engine. Nodes reach it apart, as facts.
type Config struct {
	Policy   Policy    `json:"policy"`
	Queues   []Queue   `json:"queues,omitempty"`
	Profiles []Profile `json:"profiles,omitempty"`
}

// Policy holds the settings of the whole cluster. Start from DefaultPolicy.
type Policy struct {
	MinRuntime Duration  `json:"minRuntime"`
	Grace      Duration  `json:"grace"`
	Rebalance  Rebalance `json:"rebalance"`
	// RebalanceAfter is how long a job that checkpoints runs before it gives way for a share or a turn.
	RebalanceAfter Duration `json:"rebalanceAfter"`
	// MaxLoss is the most unsaved work that the recall of a loan, or a move, destroys.
	MaxLoss      Duration `json:"maxLoss"`
	ReserveAfter Duration `json:"reserveAfter"`
	LendAfter    Duration `json:"lendAfter"`
	MaxEvicting  int      `json:"maxEvicting"`
	MaxWait      Duration `json:"maxWait"`
	Aging        Aging    `json:"aging"`
	// HalfLife is the time in which past use comes to count for half. Zero is off.
	HalfLife Duration `json:"halfLife"`
	// Topology lists node labels from the smallest domain to the largest: rack, block, spine.
	Topology []Level `json:"topology,omitempty"`
	Packing  Packing `json:"placement,omitempty"`
	// Headroom is how many GPUs should stay free. It only raises an alert.
	Headroom Headroom `json:"headroom,omitzero"`
	// Pools are resources that all nodes draw on together, such as the bandwidth of shared storage.
	Pools resource.List `json:"pools,omitempty"`
}

// DefaultPolicy returns the policy of a configuration that states none.
func DefaultPolicy() Policy {
	return Policy{
		MinRuntime:     5 * Minute,
		Grace:          60 * Second,
		Rebalance:      RebalanceGentle,
		RebalanceAfter: Hour,
		MaxLoss:        30 * Minute,
		HalfLife:       7 * Day,
		ReserveAfter:   30 * Minute,
		LendAfter:      2 * Hour,
		MaxEvicting:    32,
		MaxWait:        24 * Hour,
		Aging:          Aging{Points: 100, Per: Hour, Curve: Exponential},
	}
}

// Rebalance says which jobs give way to a queue or a user that is below its share.
type Rebalance string

// The choices of Rebalance.
const (
	// RebalanceGentle takes only from jobs that lose no work by it, after RebalanceAfter.
	RebalanceGentle Rebalance = "gentle"
	// RebalanceAlways takes from any borrower of another queue.
	RebalanceAlways Rebalance = "true"
	RebalanceNever  Rebalance = "false"
)

// MarshalJSON writes true, false or "gentle".
func (r Rebalance) MarshalJSON() ([]byte, error) {
	if r == RebalanceAlways || r == RebalanceNever {
		return []byte(r), nil
	}
	return fmt.Appendf(nil, "%q", RebalanceGentle), nil
}

// UnmarshalJSON reads a choice, quoted or not.
func (r *Rebalance) UnmarshalJSON(data []byte) error {
	switch choice := Rebalance(strings.Trim(string(data), `"`)); choice {
	case RebalanceGentle, RebalanceAlways, RebalanceNever:
		*r = choice
		return nil
	}
	return fmt.Errorf("%s is not a way to rebalance; write gentle, true or false", data)
}

// Aging is how waiting raises a job's place in line.
type Aging struct {
	Points int      `json:"points"`
	Per    Duration `json:"per"`
	Curve  Curve    `json:"curve"`
}

// Curve is the shape of aging.
type Curve string

// The curves of aging.
const (
	Exponential Curve = "exponential"
	Linear      Curve = "linear"
)

// Profile gives a worker the resources that it leaves out, in proportion to its GPUs.
type Profile struct {
	Name   string        `json:"name"`
	PerGPU resource.List `json:"perGpu"`
}
