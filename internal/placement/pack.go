package placement

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/resource"
)

// Packing gives each space a waste: how much of its free GPU the coming workers cannot be expected
// to use, less what it is worth keeping. A worker goes where it adds the least waste. The first term is
// the expected fragmentation of Weng et al., "Beware of Fragmentation" (USENIX ATC '23).
//
// Waste is in thousandths of a GPU, times certain. With whole GPUs of one model, and CPU and memory
// to spare, only the worth of whole nodes is left, and packing is best fit.
const (
	// certain is a probability of one.
	certain = 1 << 16

	// The weights of the terms, in per cent. starved is for GPU that the node's CPU or memory could
	// not feed if workers of one kind came, and starvedOnAverage if the average worker came.
	starved          = 33
	starvedOnAverage = 40
	// wholeNode is the worth of each card but one of a node whose cards are all free, and wanted is
	// added in proportion to the demand for such nodes.
	wholeNode = 1
	wanted    = 25
)

// An outlook is the mix as one board sees it.
type outlook struct {
	// price is the demand for each of its cards, against the cluster's average.
	price int64
	// groups has the workers that suit it, by the pieces that they could take.
	groups  []group
	average appetite
	// large has the workers that take all its cards.
	large []appetite
}

type group struct {
	pieces []piece
	each   []appetite
	// hungriest has the sum of their weights, and the greatest of each need.
	hungriest appetite
}

// An appetite is the CPU, in thousandths, and the memory, in MiB, that go with some GPU.
type appetite struct {
	weight, cpu, memory int64
	// perCPU and perMemory are the GPU that one unit feeds, times certain.
	perCPU, perMemory int64
}

// boundless is more CPU or memory than any node counts, and leaves room to multiply.
const boundless = 1 << 30

func units(cpu, memory resource.Amount) (_, _ int64) {
	return int64(min(boundless, cpu)), int64(min(boundless, memory>>20))
}

func newAppetite(weight, gpu, cpu, memory int64) appetite {
	per := func(need int64) int64 {
		if need == 0 {
			return 0
		}
		return max(1, min(boundless, gpu*certain/need))
	}
	return appetite{weight, cpu, memory, per(cpu), per(memory)}
}

// feeds returns how much of some GPU this CPU and memory keep busy.
func (a *appetite) feeds(gpu, cpu, memory int64) int64 {
	if a.perCPU > 0 {
		gpu = min(gpu, cpu*a.perCPU>>16)
	}
	if a.perMemory > 0 {
		gpu = min(gpu, memory*a.perMemory>>16)
	}
	return gpu
}

// weigh works out each board's outlook. Each kind of worker is expected to fall evenly on the cards
// that suit it, so the cards that few others can stand in for come out dear.
func (c *Cluster) weigh() {
	l := c.layout
	l.weighed = c.mix.epoch
	c.scores = grown(c.scores[:0], min(1<<15, 64*len(l.nodes)))
	var all, demand int64
	for _, k := range l.kinds {
		all, k.board.outlook = all+int64(k.holds*k.board.usable), outlook{}
	}
	suited := make([]bool, len(l.boards))
	for _, k := range c.mix.commonestFirst() {
		s := c.prepared(k.shape)
		clear(suited)
		var reach int64
		for _, on := range l.kinds {
			if k.weight > 0 && s.wantsGPU && s.suits(on) {
				reach, suited[on.board.id] = reach+int64(on.holds*on.board.usable), true
			}
		}
		if reach == 0 {
			continue
		}
		demand += k.weight * int64(s.leastGPU())
		for i, b := range l.boards {
			if suited[i] {
				b.expect(s, k.weight, k.weight*int64(s.leastGPU())*all/reach)
			}
		}
	}
	for _, b := range l.boards {
		b.outlook.normalize(max(1, demand))
	}
}

// expect adds a kind of worker to the board's outlook; pressure is its demand, scaled up by how few cards suit it.
func (b *board) expect(s *Shape, weight, pressure int64) {
	o, f := &b.outlook, s.fitOn(b)
	o.price += pressure
	cpu, memory := units(s.scalars.At(resource.CPUIndex), s.scalars.At(resource.MemoryIndex))
	if s.cards > 1 && s.cards == b.usable {
		o.large = append(o.large, appetite{weight: pressure, cpu: cpu, memory: memory})
	}
	at := slices.IndexFunc(o.groups, func(g group) bool { return slices.Equal(g.pieces, f.pieces) })
	if at < 0 {
		at, o.groups = len(o.groups), append(o.groups, group{pieces: f.pieces})
	}
	// A worker of several cards counts as that many workers of one.
	cards := int64(max(1, s.cards))
	o.groups[at].each = append(o.groups[at].each, newAppetite(weight*cards, int64(f.share)/cards, cpu/cards, memory/cards))
}

func (o *outlook) normalize(demand int64) {
	against := func(pressure int64) int64 {
		return int64(resource.MulDiv(resource.Amount(pressure), certain, resource.Amount(demand)))
	}
	o.price = against(o.price)
	for i := range o.large {
		o.large[i].weight = against(o.large[i].weight)
	}
	var total, gpu, cpu, memory int64
	for _, g := range o.groups {
		for _, a := range g.each {
			total += a.weight
		}
	}
	for at := range o.groups {
		g := &o.groups[at]
		for i := range g.each {
			a, h := &g.each[i], &g.hungriest
			a.weight = a.weight * certain / total
			*h = appetite{h.weight + a.weight, max(h.cpu, a.cpu), max(h.memory, a.memory), leastSet(h.perCPU, a.perCPU), leastSet(h.perMemory, a.perMemory)}
			gpu, cpu, memory = gpu+a.weight*int64(g.pieces[0].share), cpu+a.weight*a.cpu, memory+a.weight*a.memory
		}
	}
	o.average = newAppetite(certain, gpu, cpu, memory)
}

func leastSet(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (sp *space) waste() int64 {
	b, gpu := sp.kind.board, int64(sp.gpu)
	o := &b.outlook
	cpu, memory := units(sp.scalars[resource.CPUIndex], sp.scalars[resource.MemoryIndex])
	var unusable, unfed int64
	for at := range o.groups {
		g := &o.groups[at]
		usable := sp.usable(g.pieces)
		if h := &g.hungriest; usable == 0 || h.cpu <= cpu && h.memory <= memory && h.feeds(usable, cpu, memory) == usable {
			unusable += h.weight * (gpu - usable)
			continue
		}
		for i := range g.each {
			if a := &g.each[i]; a.cpu > cpu || a.memory > memory {
				unusable += a.weight * gpu
			} else {
				unusable += a.weight * (gpu - usable)
				unfed += a.weight * (usable - a.feeds(usable, cpu, memory))
			}
		}
	}
	percents := starved*unfed + starvedOnAverage*certain*(gpu-o.average.feeds(gpu, cpu, memory))
	if sp.whole == b.usable {
		percents -= wholeNode * certain * (gpu - int64(resource.Whole))
		for _, a := range o.large {
			if a.cpu <= cpu && a.memory <= memory {
				percents -= wanted * a.weight * gpu
			}
		}
	}
	for i := 0; i < len(sp.cards) && !b.uniform; i++ {
		// Room for one large slice is worth more than room for two of half the size.
		largest := int64(b.cards[i].largestSlice(sp.cards[i].taken))
		unusable -= largest * largest * certain / int64(resource.Whole)
	}
	return unusable + percents/100 - o.price*gpu
}

// tightest returns the piece that fits on the fullest card. One must fit.
func (sp *space) tightest(pieces []piece) (best *piece) {
	for i := range pieces {
		p := &pieces[i]
		if free := sp.cards[p.card]; sp.takes(p) && (best == nil ||
			cmp.Or(cmp.Compare(free.share, sp.cards[best.card].share), cmp.Compare(free.memory, sp.cards[best.card].memory)) < 0) {
			best = p
		}
	}
	return best
}

// usable returns what is free of the cards that take one of these pieces.
func (sp *space) usable(pieces []piece) (total int64) {
	if pieces[0].share > sp.largest && sp.kind.board.uniform {
		return 0
	}
	if pieces[0].share == resource.Whole && sp.kind.board.uniform {
		return int64(sp.whole) * int64(resource.Whole)
	}
	for i, last := 0, -1; i < len(pieces); i++ {
		if p := &pieces[i]; p.card != last && sp.takes(p) {
			total, last = total+int64(sp.cards[p.card].share), p.card
		}
	}
	return total
}

// A score is a remembered waste or cost. Its key is a 64-bit digest of all that went into it.
type score struct {
	key   uint64
	value int64
}

func stir(h, v uint64) uint64 {
	h = (h ^ v) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0xd6e8feb86659fd93
	return h ^ h>>32
}

func (sp *space) digested() uint64 {
	if sp.digest == 0 {
		h := sp.kind.hash
		for i, free := range sp.cards {
			if sp.kind.board.uniform {
				i = 0
			}
			h += stir(uint64(i)<<20|uint64(free.share)<<8|uint64(free.taken), uint64(free.memory)*0xd6e8feb86659fd93+1)
		}
		sp.digest = stir(stir(h, uint64(sp.scalars[resource.CPUIndex])), uint64(sp.scalars[resource.MemoryIndex])) | 1
	}
	return sp.digest
}

func (c *Cluster) remembered(key uint64, work func() int64) int64 {
	if c.layout.weighed != c.mix.epoch {
		c.weigh()
	}
	slot := &c.scores[key>>32*uint64(len(c.scores))>>32]
	if slot.key != key || c.plain {
		*slot = score{key, work()}
	}
	return slot.value
}

// cost returns the waste that count workers would add to a space that has room for them.
func (c *Cluster) cost(sp *space, s *Shape, count int) int64 {
	if sp.gpu == 0 {
		return 0
	}
	return c.remembered(stir(sp.digested()+uint64(count)<<1, s.hash), func() int64 {
		pieces := s.fitOn(sp.kind.board).pieces
		if s.cards > 0 || !s.wantsGPU || count > 1 {
			return c.costOf(sp, s, count, pieces)
		}
		least := int64(plenty)
		for i := range pieces {
			if p := &pieces[i]; sp.takes(p) && (i == 0 || !sp.same(p, &pieces[i-1])) {
				least = min(least, c.costOf(sp, s, 1, pieces[i:i+1]))
			}
		}
		return least
	})
}

// costOf is the cost of count workers that take the tightest of these pieces.
func (c *Cluster) costOf(sp *space, s *Shape, count int, pieces []piece) int64 {
	after := &c.layout.after
	after.copy(sp)
	for _, p := range s.fitOn(sp.kind.board).scalars(s, sp.kind) {
		if p.Index <= resource.MemoryIndex && after.scalars[p.Index] != plenty {
			after.scalars[p.Index] -= p.Amount * resource.Amount(count)
		}
	}
	if s.cards > 0 {
		for i, left := 0, count*s.cards; i < len(pieces) && left > 0; i++ {
			if after.takes(&pieces[i]) {
				after.take(&pieces[i])
				left--
			}
		}
	} else if s.wantsGPU {
		for range count {
			after.take(after.tightest(pieces))
		}
	}
	after.sum()
	return c.remembered(after.digested(), after.waste) - c.remembered(sp.digested(), sp.waste)
}
