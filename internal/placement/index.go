package placement

import (
	"iter"
	"math/bits"
	"slices"

	"allot.dev/allot/internal/resource"
)

// A view indexes the nodes by what is free in some books. Booking only notes the node; the next
// question brings it up to date. A question intersects a few bitsets, at one word for 64 nodes,
// and Room has the last word on each node that is left.
type view struct {
	books  Books
	slot   int
	layout *layout
	plain  bool
	stale  []*Node
	// states has each node's state when it was last indexed.
	states []uint64

	open, idle bitset
	// whole and largest are ladders of the cards; scalars has one for each resource asked about.
	whole, largest ladder
	scalars        []*ladder
	// gpu is the free GPU of each node, and domainGPU that of each domain of the topology.
	gpu       []resource.Amount
	domainGPU [][]resource.Amount
	totalGPU  resource.Amount
}

// A ladder sorts nodes by an amount, coarsely. Rung i has the nodes that reach step i+1.
type ladder struct {
	rungs []bitset
	steps []uint8
	// Amounts are shifted down, and then told apart by their leading bits.
	shift, precision int
}

const mostSteps = 63

func (d *ladder) step(a resource.Amount) int {
	v := uint64(a) >> d.shift
	spare := max(0, bits.Len64(v)-d.precision-1)
	return min(mostSteps, spare<<d.precision+int(v>>spare))
}

func (d *ladder) set(l *layout, rank int, a resource.Amount) {
	from, to := int(d.steps[rank]), d.step(a)
	for len(d.rungs) < to {
		d.rungs = append(d.rungs, l.newSet())
	}
	for _, rung := range d.rungs[min(from, to):max(from, to)] {
		rung.flip(rank)
	}
	d.steps[rank] = uint8(to)
}

func (c *Cluster) view(books Books) *view {
	l := c.laidOut()
	if l.views[books] == nil {
		l.addView(books, c.plain)
	}
	return l.views[books]
}

func (l *layout) addView(books Books, plain bool) {
	count := len(l.nodes)
	v := &view{books: books, slot: len(l.active), layout: l, plain: plain, open: l.newSet(), idle: l.newSet()}
	v.whole = ladder{steps: make([]uint8, count), precision: 3}
	v.largest = ladder{steps: make([]uint8, count), shift: 5, precision: 3}
	v.gpu, v.stale = make([]resource.Amount, count), append(v.stale, l.nodes...)
	for _, level := range l.levels {
		v.domainGPU = append(v.domainGPU, make([]resource.Amount, len(level)))
	}
	for in := range l.readers {
		for i, side := range books.sides() {
			if Books(in)&side != 0 {
				l.readers[in][i] |= 1 << v.slot
			}
		}
	}
	v.states = make([]uint64, count)
	l.views[books], l.active = v, append(l.active, v)
}

const everyView = ^uint64(0)

// touch notes that what is free on a node has changed in some views.
func (c *Cluster) touch(n *Node, views uint64) {
	for todo := n.indexed & views; todo != 0 && c.layout != nil; todo &= todo - 1 {
		v := c.layout.active[bits.TrailingZeros64(todo)]
		v.stale = append(v.stale, n)
	}
	n.fresh, n.indexed = n.fresh&^views, n.indexed&^views
}

// space returns what is free on a node. It holds until the node's books change.
func (v *view) space(n *Node) *space {
	if n.fresh>>v.slot&1 == 0 || v.plain {
		v.read(n)
	}
	return n.spaces[v.slot]
}

func (v *view) read(n *Node) {
	n.spaces, n.fresh = grown(n.spaces, v.slot+1), n.fresh|1<<v.slot
	sp := n.spaces[v.slot]
	if sp == nil || sp == &sp.kind.empty {
		// A node shares its kind's space until something is in its way.
		if n.sound && !v.plain && !slices.ContainsFunc(n.ledgers, func(l ledger) bool { return l.allocs > 0 && l.books&(v.books|trial) != 0 }) {
			n.spaces[v.slot] = &n.kind.empty
			return
		}
		sp = &space{}
		n.spaces[v.slot] = sp
	}
	if sp.state != n.state || sp.books != v.books || v.plain {
		sp.read(n, v.books)
	}
}

func (v *view) refresh() {
	if v.plain {
		v.stale = append(v.stale[:0], v.layout.nodes...)
	}
	for _, n := range v.stale {
		if n.indexed |= 1 << v.slot; v.states[n.rank] == n.state && !v.plain {
			continue
		}
		sp := v.space(n)
		v.states[n.rank] = n.state
		if v.open.has(n.rank) != sp.open {
			v.open.flip(n.rank)
		}
		if v.idle.has(n.rank) != sp.idle {
			v.idle.flip(n.rank)
		}
		v.whole.set(v.layout, n.rank, resource.Amount(sp.whole))
		v.largest.set(v.layout, n.rank, sp.largest)
		for i, d := range v.scalars {
			if d != nil {
				d.set(v.layout, n.rank, sp.scalars.At(resource.Index(i)))
			}
		}
		change := -v.gpu[n.rank]
		if sp.open {
			change += sp.gpu
		}
		v.gpu[n.rank] += change
		v.totalGPU += change
		for level, d := range n.domains {
			v.domainGPU[level][d.id] += change
		}
	}
	v.stale = v.stale[:0]
}

// ladderOf returns the ladder of a resource, which is made when it is first asked for.
func (v *view) ladderOf(i resource.Index, reg *resource.Registry) *ladder {
	if v.scalars = grown(v.scalars, int(i)+1); v.scalars[i] == nil {
		d := &ladder{steps: make([]uint8, len(v.layout.nodes)), precision: 2}
		if name := reg.Name(i); name.InBytes() {
			d.shift = 31
		} else if name.InThousandths() {
			d.shift = 9
		}
		for _, n := range v.layout.nodes {
			d.set(v.layout, n.rank, v.space(n).scalars.At(i))
		}
		v.scalars[i] = d
	}
	return v.scalars[i]
}

// A sieve is the intersection of some sets of nodes.
type sieve struct {
	sets  [9]bitset
	count int
}

func (f *sieve) and(set bitset) {
	f.sets[f.count] = set
	f.count++
}

func (f *sieve) atLeast(v *view, d *ladder, a resource.Amount) {
	if step := d.step(a); step > len(d.rungs) {
		f.and(v.layout.none)
	} else if step > 0 {
		f.and(d.rungs[step-1])
	}
}

// sieveFor lets through every node that has room for count workers, and few that have not.
// It holds until the books change. Three more sets may be added to it.
func (c *Cluster) sieveFor(v *view, s *Shape, count int) (f sieve) {
	v.refresh()
	if !v.plain {
		if s.cards > 0 {
			f.atLeast(v, &v.whole, resource.MulDiv(resource.Amount(s.cards), resource.Amount(count), 1))
		} else if s.wantsGPU {
			f.atLeast(v, &v.largest, s.leastShare)
		}
		for _, p := range s.counted[:min(len(s.counted), 3)] {
			f.atLeast(v, v.ladderOf(p.Index, c.reg), resource.MulDiv(p.Amount, resource.Amount(count), 1))
		}
	}
	f.and(s.allowed)
	f.and(v.open)
	return f
}

// word returns the nodes of one word that pass.
func (f *sieve) word(i int, word uint64) uint64 {
	for j := 0; j < f.count && word != 0; j++ {
		word &= f.sets[j][i]
	}
	return word
}

// nodes yields the nodes of a domain that pass, by name.
func (f *sieve) nodes(l *layout, in *domain) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for i, word := range in.words {
			for word = f.word(in.first+i, word); word != 0; word &= word - 1 {
				if !yield(l.nodes[(in.first+i)<<6+bits.TrailingZeros64(word)]) {
					return
				}
			}
		}
	}
}

// WithRoom yields the nodes on which at least one worker fits. The books may change meanwhile.
func (c *Cluster) WithRoom(s *Shape, view Books) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		v := c.view(view)
		f := c.sieveFor(v, c.prepared(s), 1)
		for n := range f.nodes(v.layout, &v.layout.all) {
			if v.room(n, s, 1, anywhere) > 0 && !yield(n) {
				return
			}
		}
	}
}
