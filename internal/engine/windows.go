package engine

import (
	"cmp"
	"maps"
	"slices"

	"allot.dev/allot/internal/engine/state"
	"allot.dev/allot/internal/model"
)

// inForce returns a node as it is now: cordoned during a window.
func (e *Engine) inForce(spec model.Node) model.Node {
	now := e.state.Now
	_, had := e.windowed[spec.Name]
	spec.Windows = slices.DeleteFunc(slices.Clone(spec.Windows), func(w model.Window) bool { return w.Until <= now })
	if delete(e.windowed, spec.Name); len(spec.Windows) > 0 {
		e.windowed[spec.Name] = spec
	}
	if had || len(spec.Windows) > 0 {
		e.nextWindow = now
	}
	spec.Cordoned = spec.Cordoned || underWay(&spec, now)
	return spec
}

func underWay(spec *model.Node, now model.Time) bool {
	return slices.ContainsFunc(spec.Windows, func(w model.Window) bool { return w.From <= now && now < w.Until })
}

// keepWindows closes and opens the nodes whose time has come, and lists the windows to come.
func (e *Engine) keepWindows() {
	s := e.state
	if e.nextWindow > s.Now {
		return
	}
	next, byStart := model.Never, map[model.Time]*state.Window{}
	for _, name := range slices.Sorted(maps.Keys(e.windowed)) {
		spec, n := e.windowed[name], s.Cluster.Node(name)
		if inForce := e.inForce(spec); inForce.Cordoned != n.Spec().Cordoned {
			e.SetNode(s.Now, spec, "")
		}
		if underWay(&spec, s.Now) {
			e.runner.Vacate(s.Host(n))
		}
		for _, w := range spec.Windows {
			if w.From > s.Now {
				byStart[w.From] = cmp.Or(byStart[w.From], &state.Window{From: w.From})
				byStart[w.From].Nodes.Add(n, 1)
				next = min(next, w.From)
			} else if w.Until > s.Now {
				next = min(next, w.Until)
			}
		}
	}
	s.Windows = slices.SortedFunc(maps.Values(byStart), func(a, b *state.Window) int { return cmp.Compare(a.From, b.From) })
	e.nextWindow = next
	s.ChangedAnywhere()
}
