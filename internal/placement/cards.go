package placement

import (
	"math/bits"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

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

// settle gives count workers their cards on a node that has room for them, and books them on trial.
func (t *search) settle(n *Node, part, count int) {
	s, sp := t.parts[part].Shape, t.view.space(n)
	f := s.fitOn(n.kind.board)
	pieces, zone := f.pieces, anywhere
	if s.within != "" {
		chosen := t.bestCell(n, s, count)
		if pieces = chosen.pieces; s.within == model.WithinNUMA {
			zone = chosen.id
		}
	}
	scalars := f.scalars(s, n.kind)
	if s.cards > 0 {
		pieces = t.wholeCards(n, sp, pieces, count*s.cards, resource.Amount(count)*scalars.At(resource.CPUIndex), s.within)
	}
	for left := count; left > 0; left-- {
		var held []piece
		switch {
		case s.cards > 0 && left == 1:
			held = pieces
		case s.cards > 0:
			held = t.wholeCards(n, t.view.space(n), pieces, s.cards, scalars.At(resource.CPUIndex), "")
			pieces = slices.DeleteFunc(pieces, func(p piece) bool { return slices.Contains(held, p) })
		case s.wantsGPU:
			held = []piece{*t.bestPiece(n, s, pieces)}
		}
		t.try(n, part, held, scalars, zone)
	}
}

// try books one worker on trial. Its CPUs come from its cards' zone, if they have one with enough.
func (t *search) try(n *Node, part int, held []piece, scalars resource.Demand, zone int) {
	s, b := t.parts[part].Shape, n.kind.board
	if zone == anywhere && len(held) > 0 && b.zones > 1 {
		zone = b.cards[held[0].card].zone
		if slices.ContainsFunc(held, func(p piece) bool { return b.cards[p.card].zone != zone }) ||
			t.view.space(n).zones[zone] < scalars.At(resource.CPUIndex) {
			zone = anywhere
		}
	}
	if b.zones == 1 {
		zone = anywhere
	}
	a := &Alloc{Node: n, pieces: held, scalars: scalars, zone: zone, marks: s.spec.Marks, rules: s.spec.Rules}
	if t.total > 1 {
		t.Book(a, trial)
	}
	t.placed = append(t.placed, worker{a, part})
}

// bestCell returns the tightest cell that holds count workers, if possible on cards that no book uses.
func (t *search) bestCell(n *Node, s *Shape, count int) cell {
	var best cell
	bestClear, unused := false, t.everything().space(n)
	for _, c := range t.view.space(n).cells(s, t.cell) {
		isClear := !s.wantsGPU || unused.roomAmong(c.pieces, s, count) == count
		if c.room >= count && (best.room == 0 || isClear && !bestClear || isClear == bestClear && c.room < best.room) {
			best, bestClear = c, isClear
		}
	}
	return best
}

// everything is the view of all books, for finding the cards that none uses.
func (t *search) everything() *view {
	if t.view.books == ideal {
		return t.view
	}
	return t.Cluster.view(everyBook)
}

// wholeCards returns the best count of the free cards among pieces, in a new slice.
func (t *search) wholeCards(n *Node, sp *space, pieces []piece, count int, cpu resource.Amount, within model.Level) []piece {
	b, unused := n.kind.board, sp
	if slices.ContainsFunc(n.ledgers, func(l ledger) bool { return l.allocs > 0 && l.books&(t.view.books|trial) == 0 }) {
		unused = t.everything().space(n)
	}
	chosen := make([]piece, 0, count)
	if b.bonds == nil {
		for _, wantClear := range []bool{true, false} {
			for i := 0; i < len(pieces) && len(chosen) < count; i++ {
				if p := &pieces[i]; sp.takes(p) && unused.takes(p) == wantClear {
					chosen = append(chosen, *p)
				}
			}
		}
		slices.SortFunc(chosen, func(a, b piece) int { return a.card - b.card })
		return chosen
	}
	q := linkQuestion{count: count, joined: within == model.WithinNVLink}
	for i := range pieces {
		if p := &pieces[i]; sp.takes(p) {
			q.free |= 1 << p.card
			if unused.takes(p) {
				q.clear |= 1 << p.card
			}
			if sp.zones[b.cards[p.card].zone] >= cpu {
				q.fed |= 1 << p.card
			}
		}
	}
	for _, a := range t.beside {
		for _, p := range a.pieces {
			if a.Node == n && p.card < len(b.cards) {
				q.near |= 1 << p.card
			}
		}
	}
	if t.plain {
		clear(b.chosen)
	}
	set := b.bestLinked(q)
	for _, p := range pieces {
		if set>>p.card&1 != 0 {
			chosen = append(chosen, p)
		}
	}
	return chosen
}

// bestPiece chooses a part of a card: one that fits in every book if there is one, then the one that
// strands least, then the tightest. To spread, it takes the emptiest card.
func (t *search) bestPiece(n *Node, s *Shape, pieces []piece) *piece {
	sp, unused := t.view.space(n), t.everything().space(n)
	var best *piece
	var least [4]int64
	for i := range pieces {
		p := &pieces[i]
		if !sp.takes(p) {
			continue
		}
		free := sp.cards[p.card]
		rank := [4]int64{1, -int64(free.share), 0, 0}
		if unused.takes(p) {
			rank[0] = 0
		}
		if !t.spread {
			rank[1], rank[3] = t.costOf(sp, s, 1, pieces[i:i+1]), int64(free.share)
		}
		if on := &n.kind.board.cards[p.card]; on.mig == model.MIGDynamic {
			rank[2] = on.promise(free.taken) - on.promise(free.taken|p.slots())
		}
		if best == nil || slices.Compare(rank[:], least[:]) < 0 {
			best, least = p, rank
		}
	}
	return best
}
