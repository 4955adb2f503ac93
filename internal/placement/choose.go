package placement

import (
	"math/bits"
	"slices"

	"allot.dev/allot/internal/resource"
)

// effort says how many nodes of one board to score: the first perStep, by name, with each number of
// free cards, and after perBoard only idle ones. On a large cluster more is slower, and packs no better.
func (l *layout) effort() (perStep, perBoard int) {
	const small = 64
	if len(l.nodes) <= small {
		return small, small
	}
	return 2, 4
}

// A word is 64 nodes of a set.
type word struct {
	at    int
	nodes uint64
}

// A choice is the best node so far for some workers.
type choice struct {
	shape *Shape
	// The node must take least workers, and is better the more it takes, up to most.
	least, most int
	node        *Node
	taken       int
	rank        [5]int64
}

// bestNode returns the node of a domain that takes the most workers, from least up to most, and of
// those the one where they cost least; with how many it takes. It returns nil only if no node takes least.
func (t *search) bestNode(d *domain, s *Shape, least, most int) (*Node, int) {
	best := choice{shape: s, least: least, most: most}
	f := t.sieve(s, least)
	for _, b := range t.layout.boards {
		// Boards with no cards come first. Work that needs none stays there if it can.
		if !s.wantsGPU && b.usable > 0 && best.taken == most && best.node.kind.board.usable == 0 {
			break
		}
		if s.wantsGPU && len(s.fitOn(b).pieces) == 0 {
			continue
		}
		words := t.layout.words[:0]
		for at := max(d.first, b.nodes.first); at < min(d.first+len(d.words), b.nodes.first+len(b.nodes.words)); at++ {
			if nodes := f.word(at, d.words[at-d.first]&b.nodes.words[at-b.nodes.first]); nodes != 0 {
				words = append(words, word{at, nodes})
			}
		}
		if t.layout.words = words; t.spread {
			t.emptiestFirst(&best, words)
		} else {
			t.fullestFirst(&best, words)
		}
	}
	return best.node, best.taken
}

// fullestFirst offers the first few nodes with each number of free cards. It uses words up.
func (t *search) fullestFirst(best *choice, words []word) {
	ladder := &t.view.whole
	perStep, perBoard := t.layout.effort()
	total := 0
	for step := ladder.step(resource.Amount(best.shape.cards)); len(words) > 0; step++ {
		above, rest, offered := t.layout.none, words[:0], 0
		if step < len(ladder.rungs) {
			above = ladder.rungs[step]
		}
		onlyIdle := total >= perBoard && best.taken == best.most
		if onlyIdle {
			above = t.layout.none
		}
		var idle *kind
		for _, w := range words {
			nodes := w.nodes &^ above[w.at]
			if onlyIdle {
				nodes &= t.view.idle[w.at]
			}
			for ; offered < perStep; nodes &= nodes - 1 {
				if idle != nil { // Its twins would score the same.
					nodes &^= idle.nodes.word(w.at) & t.view.idle[w.at]
				}
				if nodes == 0 {
					break
				}
				if n := t.layout.nodes[w.at<<6+bits.TrailingZeros64(nodes)]; t.offer(best, n) {
					if offered++; t.view.idle.has(n.rank) {
						idle = n.kind
					}
				}
			}
			if w.nodes &= above[w.at]; w.nodes != 0 {
				rest = append(rest, w)
			}
		}
		words = rest
		total += offered
	}
}

// emptiestFirst offers the first nodes of the highest rung that has one with room.
func (t *search) emptiestFirst(best *choice, words []word) {
	const perRung = 64
	ladder := &t.view.whole
	if !best.shape.wantsGPU {
		ladder = t.view.ladderOf(resource.CPUIndex, t.reg)
	}
	for step, offered := len(ladder.rungs), 0; step >= 0 && offered == 0; step-- {
		for _, w := range words {
			if step > 0 {
				w.nodes &= ladder.rungs[step-1][w.at]
			}
			for ; w.nodes != 0 && offered < perRung; w.nodes &= w.nodes - 1 {
				if t.offer(best, t.layout.nodes[w.at<<6+bits.TrailingZeros64(w.nodes)]) {
					offered++
				}
			}
		}
	}
}

// offer makes a node the choice if it is better, and reports whether it has room at all.
func (t *search) offer(best *choice, n *Node) bool {
	s := best.shape
	room := t.view.room(n, s, best.most, t.cell)
	if room < max(best.least, best.taken) {
		return room >= best.least
	}
	sp := t.view.space(n)
	gpu, cpu, memory := int64(sp.gpu), int64(sp.scalars[resource.CPUIndex]), int64(sp.scalars[resource.MemoryIndex])
	var rank [5]int64
	switch {
	case !t.spread:
		rank = [5]int64{t.cost(sp, s, room), gpu, cpu, memory, int64(n.rank)}
	case s.wantsGPU:
		rank = [5]int64{-int64(sp.whole), -gpu, -cpu, -memory, int64(n.rank)}
	default:
		rank = [5]int64{-cpu, -memory, 0, 0, int64(n.rank)}
	}
	if room > best.taken || slices.Compare(rank[:], best.rank[:]) < 0 {
		best.node, best.taken, best.rank = n, room, rank
	}
	return true
}
