package placement

import (
	"cmp"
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
