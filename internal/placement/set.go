package placement

import "slices"

// Set is some nodes, each counted as often as it was added. The zero Set is empty.
type Set struct {
	counts map[*Node]int
	// bits holds for one layout.
	bits   bitset
	layout *layout
}

// Add counts a node once more, or with -1 once less.
func (s *Set) Add(n *Node, times int) {
	if s.counts == nil {
		s.counts = map[*Node]int{}
	}
	before := s.counts[n]
	if s.counts[n] = before + times; before+times == 0 {
		delete(s.counts, n)
	}
	if s.layout != n.cluster.layout {
		s.layout = nil
	} else if s.layout != nil && (before == 0) != (before+times == 0) {
		s.bits.flip(n.rank)
	}
}

// Has reports whether the node is in the set.
func (s *Set) Has(n *Node) bool { return s.counts[n] > 0 }

// Empty reports whether the set has no node.
func (s *Set) Empty() bool { return len(s.counts) == 0 }

func (s *Set) in(l *layout) bitset {
	if s.layout != l {
		s.bits, s.layout = l.newSet(), l
		for n := range s.counts {
			s.bits.add(n.rank)
		}
	}
	return s.bits
}

// Allows reports whether the request's sets let it use a node.
func (r *Request) Allows(n *Node) bool {
	return (r.Among == nil || r.Among.Has(n) || (r.OrOutside != nil && !r.OrOutside.Has(n))) &&
		!slices.ContainsFunc(r.Avoid, func(s *Set) bool { return s.Has(n) })
}

// mask returns the nodes that the request Allows, in scratch memory, or nil for all.
func (r *Request) mask(l *layout) bitset {
	if r.Among == nil && len(r.Avoid) == 0 {
		return nil
	}
	l.mask = append(l.mask[:0], l.all.words...)
	if r.Among != nil && r.OrOutside == nil {
		l.mask.keep(r.Among.in(l))
	} else if r.Among != nil {
		among, others := r.Among.in(l), r.OrOutside.in(l)
		for i := range l.mask {
			l.mask[i] &= among[i] | ^others[i]
		}
	}
	for _, s := range r.Avoid {
		for i, word := range s.in(l) {
			l.mask[i] &^= word
		}
	}
	return l.mask
}
