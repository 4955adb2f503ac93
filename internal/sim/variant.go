package sim

import (
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
)

// Variant returns a scenario's jobs and events under another file's configuration. Where that declares no nodes,
// queues or profiles, the scenario's stay. Expectations are left out. The warnings name whatever else is.
func Variant(scenario, other *config.File) *config.File {
	v := &config.File{Config: other.Config, Nodes: other.Nodes, Scenario: scenario.Scenario, Warnings: slices.Clone(other.Warnings)}
	v.Expect, v.Events = nil, nil
	if len(v.Nodes) == 0 {
		v.Nodes = scenario.Nodes
	}
	if len(v.Config.Queues) == 0 {
		v.Config.Queues = scenario.Config.Queues
	}
	if len(v.Config.Profiles) == 0 {
		v.Config.Profiles = scenario.Config.Profiles
	}
	places := make(map[model.NodeName]int, len(v.Nodes))
	for i := range v.Nodes {
		places[v.Nodes[i].Name] = i
	}
	for _, e := range scenario.Events {
		if slices.Contains([]config.EventKind{config.NodeDown, config.NodeUp, config.Cordon, config.Uncordon, config.Occupy, config.Vacate}, e.Kind) {
			name := scenario.Nodes[e.Node].Name
			place, ok := places[name]
			if ok && e.Holds != nil {
				ok = !slices.ContainsFunc(e.Holds.GPUs, func(card int) bool { return card >= len(v.Nodes[place].Cards) })
			}
			if e.Node = place; !ok {
				v.Warnings = append(v.Warnings, e.Fault("the comparison leaves this event out, since it has no such node %q", name))
				continue
			}
		}
		v.Events = append(v.Events, e)
	}
	return v
}
