package placement

import (
	"math"
	"slices"

	"allot.dev/allot/internal/model"
)

// A tally is one counter: for each domain with marks, how many allocs are in each set of books.
type tally map[string][]marks

type marks struct {
	books Books
	count int
}

// counterDomain names a node's domain for a counter. As in Kubernetes, a label's value stands alone.
// The name is never empty for a node that has one.
func (n *Node) counterDomain(level model.Level) string {
	if insideNode(level) {
		return string(n.spec.Name) + "="
	}
	if value, labelled := n.spec.Labels[string(level)]; labelled {
		return value + "="
	}
	return ""
}

func (c *Cluster) mark(a *Alloc, sign int) {
	a.marked = grown(a.marked, len(a.marks))
	for i, counter := range a.marks {
		if sign > 0 {
			a.marked[i] = a.Node.counterDomain(counter.Level)
		}
		name := a.marked[i]
		if name == "" {
			continue
		}
		t := c.counters[counter]
		if t == nil {
			t = tally{}
			c.counters[counter] = t
		}
		at := slices.IndexFunc(t[name], func(m marks) bool { return m.books == a.books })
		if at < 0 {
			at, t[name] = len(t[name]), append(t[name], marks{books: a.books})
		}
		if t[name][at].count += sign; t[name][at].count == 0 {
			t[name] = slices.Delete(t[name], at, at+1)
		}
		if len(t[name]) == 0 {
			delete(t, name)
		}
		if len(t) == 0 {
			delete(c.counters, counter)
		}
	}
}

func (t tally) count(domain string, side Books) int {
	total := 0
	for _, m := range t[domain] {
		if m.books&side != 0 {
			total += m.count
		}
	}
	return total
}

func (t tally) unused(side Books) bool {
	for name := range t {
		if t.count(name, side) > 0 {
			return false
		}
	}
	return true
}

// ruleRoom returns how many more workers the rules let onto a node, up to most.
func (c *Cluster) ruleRoom(n *Node, rules []model.Rule, own []model.Counter, view Books, most int) int {
	for _, r := range rules {
		t, name, counts := c.counters[r.Counter], n.counterDomain(r.Counter.Level), slices.Contains(own, r.Counter)
		if name == "" && r.Kind != model.RuleAbsent {
			return 0
		}
		for _, side := range view.sides() {
			if name == "" || side == trial && view&everyBook != 0 {
				continue
			}
			here := t.count(name, side)
			switch {
			case r.Kind == model.RuleAbsent && here > 0:
				return 0
			case r.Kind == model.RuleAbsent && counts:
				most = min(most, 1)
			case view&everyBook == 0: // The other rules may be met by workers yet to come.
			case r.Kind == model.RulePresent && here == 0 && (!counts || !t.unused(side)):
				return 0
			case r.Kind == model.RuleSpread:
				slack := c.emptiest(r, side) + r.MaxSkew - here
				if slack < 0 {
					return 0
				} else if counts {
					most = min(most, slack)
				}
			}
		}
	}
	return most
}

// emptiest returns the lowest count of any domain that a spread is measured over.
func (c *Cluster) emptiest(r model.Rule, side Books) int {
	t, names := c.counters[r.Counter], map[string]bool{}
	for _, n := range c.laidOut().nodes {
		if name := n.counterDomain(r.Counter.Level); name != "" && (r.NodeSet == "" || c.inSet(r.NodeSet).has(n.rank)) {
			names[name] = true
		}
	}
	if len(names) < max(1, r.MinDomains) {
		return 0
	}
	least := math.MaxInt
	for name := range names {
		least = min(least, t.count(name, side))
	}
	return least
}
