package placement

import (
	"math/bits"
	"slices"

	"allot.dev/allot/internal/resource"
)

var perStep = 16

// bestNode returns the node of a domain that takes the most workers, from least up to most, and of
// those the one where they cost least; with how many it takes. It returns nil only if no node takes least.
//
// It looks at nodes by their number of free cards, and scores only the first few of each number.
func (t *search) bestNode(d *domain, s *Shape, least, most int) (best *Node, taken int) {
	l, v := t.layout, t.view
	f := t.sieve(s, least)
	todo := l.borrow()
	defer l.giveBack(todo)
	var present uint64
	words := todo[d.first : d.first+len(d.words)]
	for i, word := range d.words {
		words[i] = f.word(d.first+i, word)
		present |= words[i]
	}
	var lowest [4]int64
	for step := v.whole.step(resource.Amount(s.cards)); present != 0; step++ {
		above := l.none
		if step < len(v.whole.rungs) {
			above = v.whole.rungs[step]
		}
		scored := 0
		present = 0
		for i := range words {
			at := d.first + i
			for word := words[i] &^ above[at]; word != 0 && scored < perStep; word &= words[i] & (word - 1) {
				n := l.nodes[at<<6+bits.TrailingZeros64(word)]
				room := v.room(n, s, most, t.cell)
				if room < least {
					continue
				}
				scored++
				sp := v.space(n)
				if room >= taken {
					if rank := t.rank(sp, s, room); room > taken || slices.Compare(rank[:], lowest[:]) < 0 || rank == lowest && n.rank < best.rank {
						best, taken, lowest = n, room, rank
					}
				}
				if sp.idle && !s.HasRules() {
					for j, twins := range n.kind.nodes.words {
						todo[n.kind.nodes.first+j] &^= twins & v.idle[n.kind.nodes.first+j]
					}
				}
			}
			words[i] &= above[at]
			present |= words[i]
		}
	}
	return best, taken
}

// rank orders the nodes for count workers, lowest first: by cost, and then by best fit.
func (t *search) rank(sp *space, s *Shape, count int) [4]int64 {
	cpu, memory := int64(sp.scalars[resource.CPUIndex]), int64(sp.scalars[resource.MemoryIndex])
	if t.spread && s.wantsGPU {
		return [4]int64{0, -int64(sp.gpu), -cpu, -memory}
	} else if t.spread {
		return [4]int64{int64(min(1, sp.gpu)), -cpu, -memory, 0}
	}
	return [4]int64{t.cost(sp, s, count), int64(sp.gpu), cpu, memory}
}

func (c *Cluster) cost(sp *space, s *Shape, count int) int64 {
	if s.cards > 0 || !s.wantsGPU {
		return 0
	}
	least := int64(1 << 60)
	for _, p := range s.fitOn(sp.kind.board).pieces {
		if sp.takes(&p) {
			least = min(least, c.pieceCost(sp, s, &p))
		}
	}
	return least
}

func (c *Cluster) pieceCost(sp *space, s *Shape, p *piece) int64 {
	return int64(sp.cards[p.card].share)
}
