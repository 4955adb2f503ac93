package model

import "allot.dev/allot/internal/resource"

// Config is all that an administrator tells the engine. Nodes reach it apart, as facts.
type Config struct {
	Policy   Policy    `json:"policy"`
	Queues   []Queue   `json:"queues,omitempty"`
	Profiles []Profile `json:"profiles,omitempty"`
}

// Policy holds the settings of the whole cluster. Start from DefaultPolicy.
type Policy struct {
	MinRuntime   Duration `json:"minRuntime"`
	Grace        Duration `json:"grace"`
	Rebalance    bool     `json:"rebalance"`
	ReserveAfter Duration `json:"reserveAfter"`
	LendAfter    Duration `json:"lendAfter"`
	MaxEvicting  int      `json:"maxEvicting"`
	MaxWait      Duration `json:"maxWait"`
	Aging        Aging    `json:"aging"`
	// HalfLife makes the surplus follow past use, which halves in this time. Zero is off.
	HalfLife Duration `json:"halfLife,omitempty"`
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
		MinRuntime:   5 * Minute,
		Grace:        60 * Second,
		ReserveAfter: 30 * Minute,
		LendAfter:    2 * Hour,
		MaxEvicting:  32,
		MaxWait:      24 * Hour,
		Aging:        Aging{Points: 100, Per: Hour, Curve: Exponential},
	}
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
