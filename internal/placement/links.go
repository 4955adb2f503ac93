package placement

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"allot.dev/allot/internal/model"
)

// wiring is how the cards of a board reach each other.
type wiring struct {
	// bonds ranks each pair of cards; it is nil if nothing tells pairs apart.
	bonds [][]int64
	// islands has the first card of each card's NVLink island; it is nil if there is no NVLink.
	islands []int
	// chosen remembers answers of bestLinked.
	chosen map[linkQuestion]uint64
}

// A bond is a sum of these. Each outweighs all lesser ones summed over the pairs of 64 cards.
const (
	bondZone   = 1
	bondPCIe   = 1 << 12
	bondLane   = 1 << 26
	bondNVLink = 1 << 44
)

// mostWired is the most cards on one node whose links are told apart.
const mostWired = 64

func bondOf(link model.Link) int64 {
	if lanes, err := strconv.ParseUint(strings.TrimPrefix(string(link), "NV"), 10, 6); err == nil {
		return bondNVLink + int64(lanes)*bondLane
	}
	return int64(1+slices.Index([]model.Link{"NODE", "PHB", "PXB", "PIX"}, link)) * bondPCIe
}

func (b *board) wire(links [][]model.Link) {
	count := len(b.cards)
	if count > mostWired || len(links) == 0 && b.zones == 1 {
		return
	}
	link := func(i, j int) int64 {
		if i < len(links) && j < len(links[i]) {
			return bondOf(links[i][j])
		}
		return 0
	}
	all := make([]piece, count)
	for i := range count {
		row := make([]int64, count)
		for j := range count {
			if row[j] = min(link(i, j), link(j, i)); b.cards[i].zone == b.cards[j].zone {
				row[j] += bondZone
			}
		}
		row[i], all[i].card = 0, i
		b.bonds = append(b.bonds, row)
	}
	b.islands, b.chosen = make([]int, count), map[linkQuestion]uint64{}
	for _, joined := range b.joined(all) {
		for _, p := range joined {
			b.islands[p.card] = joined[0].card
		}
	}
}

func (w *wiring) island(card int) int {
	if card >= len(w.islands) {
		return card
	}
	return w.islands[card]
}

// joined splits pieces into groups whose cards reach each other by NVLink, through no other card.
func (w *wiring) joined(pieces []piece) [][]piece {
	var groups [][]piece
	for rest := slices.Clone(pieces); len(rest) > 0; {
		group := []piece{rest[0]}
		rest = rest[1:]
		for i := 0; i < len(group); i++ {
			from := group[i].card
			rest = slices.DeleteFunc(rest, func(p piece) bool {
				near := p.card == from || w.bonds != nil && w.bonds[from][p.card] >= bondNVLink
				if near {
					group = append(group, p)
				}
				return near
			})
		}
		slices.SortStableFunc(group, func(a, b piece) int { return cmp.Compare(a.card, b.card) })
		groups = append(groups, group)
	}
	return groups
}

// A linkQuestion asks for the best cards of a board. Its sets have a bit for each card.
type linkQuestion struct {
	count int
	// free are those to choose from. Of them, clear are used in no book, and fed have enough CPU in their zone.
	free, clear, fed uint64
	// near are the job's other cards on this node.
	near uint64
	// joined requires a set that NVLink connects.
	joined bool
}

// merit orders sets of cards, first entry first: unused in any book, well linked, linked to the
// job's other cards, with CPUs in their zone, and cutting the fewest links to the cards left free.
type merit [5]int64

func (b *board) merit(q linkQuestion, set uint64) merit {
	m := merit{int64(bits.OnesCount64(set & q.clear)), 0, 0, int64(bits.OnesCount64(set & q.fed)), 0}
	for rest := set; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		m[1] += b.bondsTo(i, rest)
		m[2] += b.bondsTo(i, q.near)
		m[4] -= b.bondsTo(i, q.free&^set)
	}
	return m
}

func (w *wiring) bondsTo(card int, set uint64) (total int64) {
	for ; set != 0; set &= set - 1 {
		total += w.bonds[card][bits.TrailingZeros64(set)]
	}
	return total
}

func (w *wiring) connects(set uint64) bool {
	reached := set & -set
	for todo := reached; todo != 0; {
		i := bits.TrailingZeros64(todo)
		todo &= todo - 1
		for rest := set &^ reached; rest != 0; rest &= rest - 1 {
			if j := bits.TrailingZeros64(rest); w.bonds[i][j] >= bondNVLink {
				reached, todo = reached|1<<j, todo|1<<j
			}
		}
	}
	return reached == set
}

const (
	// Up to this many free cards every set is tried; beyond, a set is grown from each card.
	mostExhaustive = 16
	mostAnswers    = 1 << 14
)

// bestLinked returns the set with the most merit, and of equals the one with the lowest cards.
func (b *board) bestLinked(q linkQuestion) uint64 {
	best, known := b.chosen[q]
	if known {
		return best
	}
	var most merit
	consider := func(set uint64) {
		if q.joined && !b.connects(set) {
			return
		}
		if m := b.merit(q, set); best == 0 || slices.Compare(m[:], most[:]) > 0 {
			best, most = set, m
		}
	}
	if bits.OnesCount64(q.free) <= mostExhaustive {
		for set := q.free & -q.free; set != 0; set = (set - q.free) & q.free {
			if bits.OnesCount64(set) == q.count {
				consider(set)
			}
		}
	} else {
		for rest := q.free; rest != 0; rest &= rest - 1 {
			consider(b.grow(q, rest&-rest))
		}
	}
	if len(b.chosen) >= mostAnswers {
		clear(b.chosen)
	}
	b.chosen[q] = best
	return best
}

// grow adds the best bonded card to a set until it is large enough.
func (b *board) grow(q linkQuestion, set uint64) uint64 {
	for bits.OnesCount64(set) < q.count {
		next, most := 0, int64(-1)
		for rest := q.free &^ set; rest != 0; rest &= rest - 1 {
			i := bits.TrailingZeros64(rest)
			bond := b.bondsTo(i, set)
			if !q.joined {
				bond += int64(q.clear>>i&1) << 60
			}
			if bond > most {
				next, most = i, bond
			}
		}
		set |= 1 << next
	}
	return set
}
