package checker

import (
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// piece is a part of one card: compute and memory on a plain card, and memory slots as well on one with MIG.
type piece struct {
	share, memory resource.Amount
	slots         uint8
}

var wholeCard = piece{share: resource.Whole, slots: 0xff}

// take adds a piece to what is taken of a card, and reports whether it was free.
func (p *piece) take(more piece) bool {
	overlaps := p.slots&more.slots != 0
	*p = piece{p.share + more.share, p.memory + more.memory, p.slots | more.slots}
	return !overlaps && p.share <= resource.Whole && p.memory <= CardMemory
}

// charge is what quota counts: "the larger of its compute and its memory".
func (p piece) charge() resource.Amount {
	return max(p.share, partOf(p.memory, CardMemory, resource.Whole))
}

// spot is where on a node's cards a worker is: the same piece of each.
type spot struct {
	cards []int
	piece piece
}

func (s spot) compute() resource.Amount { return resource.Amount(len(s.cards)) * s.piece.share }

// profile is one row of `nvidia-smi mig -lgipp` for ModelB.
type profile struct {
	name        string
	units, size resource.Amount
	starts      []int
}

var profiles = []profile{
	{"1g.10gb", 1, 1, []int{0, 1, 2, 3, 4, 5, 6}},
	{"1g.20gb", 1, 2, []int{0, 2, 4, 6}},
	{"2g.20gb", 2, 2, []int{0, 2, 4}},
	{"3g.40gb", 3, 4, []int{0, 4}},
	{"4g.40gb", 4, 4, []int{0}},
	{"7g.80gb", 7, 8, []int{0}},
}

func (p profile) at(start int) piece {
	return piece{p.units * resource.Whole / 7, CardMemory / 8 * p.size, uint8((1<<p.size - 1) << start)}
}

// need is what one worker asks for.
type need struct {
	*model.Shape
	// It wants so many whole cards, or a part of one, or no GPU.
	whole int
	part  piece
	// least is the least that it can count for.
	least amounts
}

func needOf(shape *model.Shape) need {
	n := need{Shape: shape, least: amountsOf(shape.Resources, 0)}
	if n.least[gpu] >= resource.Whole {
		n.whole = int(n.least[gpu] / resource.Whole)
		return n
	}
	n.part = piece{share: n.least[gpu], memory: shape.Resources[resource.GPUMemory]}
	if i := slices.IndexFunc(profiles, func(p profile) bool { return p.name == shape.MIG }); i >= 0 {
		n.part = profiles[i].at(0)
	}
	n.least[gpu] = n.part.charge()
	return n
}

// at returns what the worker counts for in a spot.
func (n *need) at(s spot, on *node) amounts {
	use := n.least
	use[gpu] = resource.Amount(len(s.cards)) * s.piece.charge()
	return use.on(on)
}

// plain returns the part that the worker books of a card without MIG. What it leaves out follows what it names.
func (n *need) plain() piece {
	p := n.part
	if p.share == 0 {
		p.share = p.charge()
	} else if p.memory == 0 {
		p.memory = CardMemory * p.share / resource.Whole
	}
	return p
}

// slices lists those of a card that would serve the worker. Of the ones that could be cut, least keeps to the smallest profile.
func (n *need) slices(card *model.Card, least bool) (offered []piece, named []model.Slice) {
	for _, p := range profiles {
		if size := p.at(0); size.share < n.part.share || size.memory < n.part.memory || (n.MIG != "" && n.MIG != p.name) {
			continue
		}
		for _, start := range p.starts {
			if s := (model.Slice{Profile: p.name, Start: start}); card.MIG == model.MIGDynamic || slices.Contains(card.Slices, s) {
				offered, named = append(offered, p.at(start)), append(named, s)
			}
		}
		if least && card.MIG == model.MIGDynamic {
			break
		}
	}
	return offered, named
}

// pieces lists the parts of a card that would serve the worker.
func (n *need) pieces(card *model.Card) []piece {
	if card.MIG != "" {
		offered, _ := n.slices(card, true)
		return offered
	}
	if n.MIG != "" || (card.Memory == 0 && n.part.share == 0) {
		return nil
	}
	return []piece{n.plain()}
}

// spots lists the ways to give a worker its GPU on the node. Cards that are alike are tried once.
func (s *space) spots(n *need) (spots []spot) {
	if n.least[gpu] == 0 {
		return []spot{{}}
	}
	var plain, dynamic []int
	cards := s.node.Cards
	for i := range cards {
		if free := s.cards[i] == (piece{}); free && cards[i].MIG == "" {
			plain = append(plain, i)
		} else if free && cards[i].MIG == model.MIGDynamic {
			dynamic = append(dynamic, i)
		}
		if n.whole > 0 || s.cards[i].share >= resource.Whole || (i > 0 && s.cards[i] == s.cards[i-1] && cards[i].MIG == cards[i-1].MIG) {
			continue
		}
		for _, p := range n.pieces(&cards[i]) {
			if taken := s.cards[i]; taken.take(p) {
				spots = append(spots, spot{[]int{i}, p})
			}
		}
	}
	// A plain card and one that could be cut serve it equally, and leave different things for the gang's other workers.
	for cut := max(n.whole-len(plain), 0); n.whole > 0 && cut <= min(n.whole, len(dynamic)); cut++ {
		spots = append(spots, spot{slices.Concat(plain[:n.whole-cut], dynamic[:cut]), wholeCard})
	}
	return spots
}

// given returns the spot of a placement, and whether it is what the worker asks for.
func (n *need) given(p model.Placement, on *node) (spot, bool) {
	cards := slices.Compact(slices.Sorted(slices.Values(p.GPUs)))
	switch {
	case slices.ContainsFunc(cards, func(card int) bool { return card < 0 || card >= len(on.Cards) }):
		return spot{}, false
	case n.least[gpu] == 0:
		return spot{}, len(cards) == 0
	case n.whole > 0:
		fixed := slices.ContainsFunc(cards, func(card int) bool { return on.Cards[card].MIG == model.MIGFixed })
		return spot{cards, wholeCard}, len(cards) == n.whole && p.MIG == nil && !fixed
	case len(cards) != 1:
		return spot{}, false
	case p.MIG == nil:
		return spot{cards, n.plain()}, on.Cards[cards[0]].MIG == "" && len(n.pieces(&on.Cards[cards[0]])) > 0
	}
	offered, named := n.slices(&on.Cards[cards[0]], false)
	if i := slices.Index(named, *p.MIG); i >= 0 {
		return spot{cards, offered[i]}, true
	}
	return spot{}, false
}
