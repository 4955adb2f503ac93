package placement

import (
	"math"
	"slices"

	"allot.dev/allot/internal/model"
)

// A tally has the marks of one counter name, at all its levels.
type tally struct {
	marks map[mark]int
	// sums are made when first asked for and then kept up, until the layout or a node set changes.
	sums   []*sum
	layout *layout
	rights uint64
}

type mark struct {
	node  *Node
	level model.Level
	books Books
}

// A sum counts some of a tally's marks by domain.
type sum struct {
	scope
	byDomain map[string]int
	// total counts the marks in domains of any level.
	total int
	// domains is how many the scope has, and least the lowest count of one; each is negative until asked for.
	domains, least int
}

type scope struct {
	level   model.Level
	side    Books
	nodeSet string
}

// counterDomain names a node's domain for a counter. As in Kubernetes, a label's value stands alone.
func (n *Node) counterDomain(level model.Level) (string, bool) {
	if insideNode(level) {
		return string(n.spec.Name), true
	}
	value, labelled := n.spec.Labels[string(level)]
	return value, labelled
}

func (c *Cluster) mark(a *Alloc, sign int) {
	for _, counter := range a.marks {
		t := c.counters[counter.Name]
		if t == nil {
			t = &tally{marks: map[mark]int{}}
			c.counters[counter.Name] = t
		}
		m := mark{a.Node, counter.Level, a.books}
		for _, s := range c.sumsOf(t) {
			c.addMark(s, m, sign)
		}
		if t.marks[m] += sign; t.marks[m] == 0 {
			delete(t.marks, m)
		}
		if len(t.marks) == 0 {
			delete(c.counters, counter.Name)
		}
	}
}

func (c *Cluster) sumsOf(t *tally) []*sum {
	if t.layout != c.layout || t.rights != c.rights || c.plain {
		t.sums, t.layout, t.rights = nil, c.layout, c.rights
	}
	return t.sums
}

func (c *Cluster) addMark(s *sum, m mark, count int) {
	name, labelled := m.node.counterDomain(m.level)
	if !labelled || m.books&s.side == 0 || s.nodeSet != "" && !c.inSet(s.nodeSet).has(m.node.rank) {
		return
	}
	if s.total += count; m.level == s.level {
		if s.byDomain[name] += count; s.byDomain[name] == 0 {
			delete(s.byDomain, name)
		}
		s.least = -1
	}
}

// sum returns what a rule reads on one side of a view.
func (c *Cluster) sum(r *model.Rule, side Books) sum {
	t, want := c.counters[r.Counter.Name], scope{level: r.Counter.Level, side: side}
	if t == nil {
		return sum{}
	}
	if r.Kind == model.RuleSpread {
		want.nodeSet = r.NodeSet
	}
	at := slices.IndexFunc(c.sumsOf(t), func(s *sum) bool { return s.scope == want })
	if at < 0 {
		s := &sum{scope: want, byDomain: map[string]int{}, domains: -1, least: -1}
		for m, count := range t.marks {
			c.addMark(s, m, count)
		}
		at, t.sums = len(t.sums), append(t.sums, s)
	}
	s := t.sums[at]
	if r.Kind == model.RuleSpread && s.least < 0 {
		c.findLeast(s)
	}
	return *s
}

func (c *Cluster) findLeast(s *sum) {
	if s.domains < 0 {
		names := map[string]bool{}
		for _, n := range c.Nodes() {
			if name, labelled := n.counterDomain(s.level); labelled && (s.nodeSet == "" || c.inSet(s.nodeSet).has(n.rank)) {
				names[name] = true
			}
		}
		s.domains = len(names)
	}
	if s.least = 0; len(s.byDomain) == s.domains && s.domains > 0 {
		s.least = math.MaxInt
		for _, count := range s.byDomain {
			s.least = min(s.least, count)
		}
	}
}

// ruleRoom returns how many more workers the rules let onto a node, up to most. own is the worker's marks.
func (c *Cluster) ruleRoom(n *Node, rules []model.Rule, own []model.Counter, view Books, most int) int {
	for i := range rules {
		r := &rules[i]
		name, labelled := n.counterDomain(r.Counter.Level)
		if !labelled && r.Kind != model.RuleAbsent {
			return 0
		}
		// On the empty cluster only absence binds: the other rules may be met by workers yet to come.
		if !labelled || view&everyBook == 0 && r.Kind != model.RuleAbsent {
			continue
		}
		for _, side := range view.sides() {
			if side&everyBook != 0 || view&everyBook == 0 {
				most = allowance(r, c.sum(r, side), name, slices.Contains(own, r.Counter), most)
			}
		}
		if most == 0 {
			break
		}
	}
	return most
}

func allowance(r *model.Rule, s sum, domain string, marksIt bool, most int) int {
	here := s.byDomain[domain]
	switch r.Kind {
	case model.RuleAbsent:
		if here > 0 {
			return 0
		} else if marksIt {
			return min(most, 1)
		}
	case model.RulePresent:
		if here == 0 && (!marksIt || s.total > 0) {
			return 0
		}
	case model.RuleSpread:
		slack := r.MaxSkew - here
		if s.domains >= r.MinDomains {
			slack += s.least
		}
		if slack < 0 {
			return 0
		} else if marksIt {
			return min(most, slack)
		}
	}
	return most
}
