package placement

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Part is some equal workers of a request. Count may be zero.
type Part struct {
	Shape *Shape
	Count int
}

// Request is workers that start together or not at all.
type Request struct {
	Parts []Part
	// Within makes all workers share one domain of a level; for nvlink and numa, one part of one node.
	Within model.Level
	// Beside are the job's workers that run already. Within binds to their domain, and nearness is liked.
	Beside []*Alloc
	// Spread keeps workers apart, on the emptiest nodes.
	Spread bool
}

// A search is the work on one request. It books workers on trial, and undoes that before it ends.
type search struct {
	*Cluster
	view   *view
	parts  []Part
	within model.Level
	beside []*Alloc
	spread bool

	// order lists the parts with workers, hardest first.
	order []int
	total int
	// gpu is the least that all workers take together.
	gpu resource.Amount
	// simple says that the workers are equal and have no rules, so that counting decides.
	simple bool

	// bound, if set, has the only nodes to use; cell is the zone or island to use.
	bound  bitset
	cell   int
	placed []worker
	steps  int
}

type worker struct {
	alloc *Alloc
	part  int
}

func (c *Cluster) begin(t *search, r *Request, view Books) {
	*t = search{Cluster: c, view: c.view(view), parts: r.Parts, within: r.Within, beside: r.Beside, spread: r.Spread,
		cell: anywhere, simple: true, order: t.order[:0], placed: t.placed[:0]}
	for i, p := range r.Parts {
		if p.Count <= 0 {
			continue
		}
		s := c.prepared(p.Shape)
		t.order, t.total = append(t.order, i), t.total+p.Count
		t.gpu = t.gpu.Plus(resource.MulDiv(s.leastGPU(), resource.Amount(p.Count), 1))
		t.simple = t.simple && s == r.Parts[t.order[0]].Shape && (!s.HasRules() || t.total == 1)
	}
	if !t.simple {
		slices.SortStableFunc(t.order, func(a, b int) int { return harder(r.Parts[a].Shape, r.Parts[b].Shape) })
	} else if len(t.order) > 1 {
		t.parts, t.order = []Part{{r.Parts[t.order[0]].Shape, t.total}}, append(t.order[:0], 0)
	}
	t.view.refresh()
}

func (s *Shape) leastGPU() resource.Amount {
	if !s.wantsGPU {
		return 0
	}
	return s.leastShare * resource.Amount(max(1, s.cards))
}

// harder puts large shapes first, but those that follow others last.
func harder(a, b *Shape) int {
	follows := func(s *Shape) int {
		return min(0, slices.IndexFunc(s.spec.Rules, func(r model.Rule) bool {
			return r.Kind == model.RulePresent && !slices.Contains(s.spec.Marks, r.Counter)
		}))
	}
	return cmp.Or(cmp.Compare(follows(a), follows(b)), cmp.Compare(b.leastGPU(), a.leastGPU()),
		cmp.Compare(b.scalars.At(resource.CPUIndex), a.scalars.At(resource.CPUIndex)),
		cmp.Compare(b.scalars.At(resource.MemoryIndex), a.scalars.At(resource.MemoryIndex)))
}

// Fits reports whether Place would succeed. It is exact for equal workers; for unlike ones, and
// for rules, it backtracks within a budget.
func (c *Cluster) Fits(r *Request, view Books) bool {
	t := &c.laidOut().search
	c.begin(t, r, view)
	return t.total == 0 || t.anyHome() != nil
}

// Place returns an unbooked alloc for each worker, part by part, with neighbouring ranks together; or nil.
func (c *Cluster) Place(r *Request, view Books) []*Alloc {
	t := &c.laidOut().search
	c.begin(t, r, view)
	if t.total == 0 {
		return []*Alloc{}
	}
	home := t.anyHome()
	if home == nil {
		return nil
	}
	if !t.arrange(home) {
		// Packing is greedy, so it may miss what backtracking found.
		t.undo(0)
		t.bound = nil
		t.backtrackIn(t.anyHome())
	}
	return t.finish()
}

// PlaceOn is Place for one worker on one node.
func (c *Cluster) PlaceOn(n *Node, s *Shape, view Books) *Alloc {
	if c.Room(n, s, view, 1) == 0 {
		return nil
	}
	t := search{Cluster: c, view: c.view(view), parts: []Part{{s, 1}}, total: 1, cell: anywhere}
	t.settle(n, 0, 1)
	return t.placed[0].alloc
}

func (t *search) finish() []*Alloc {
	if len(t.order) > 1 {
		slices.SortStableFunc(t.placed, func(a, b worker) int { return a.part - b.part })
	}
	allocs := make([]*Alloc, len(t.placed))
	for i, w := range t.placed {
		allocs[i] = w.alloc
	}
	t.undo(0)
	return allocs
}

// undo takes back all but the first keep workers.
func (t *search) undo(keep int) {
	for _, w := range t.placed[keep:] {
		t.Book(w.alloc, 0)
	}
	clear(t.placed[keep:])
	t.placed = t.placed[:keep]
}

// anyHome returns the first domain that meets Within and holds the request, or nil.
func (t *search) anyHome() *domain {
	l := t.layout
	t.cell, t.steps = anywhere, mostSetbacks
	switch {
	case t.gpu > t.view.totalGPU:
		return nil
	case t.within == "":
		return t.ifHolds(&l.all)
	case insideNode(t.within) && len(t.beside) > 0:
		t.cell = t.beside[0].cell(t.within)
		return t.ifHolds(only(t.beside[0].Node))
	case insideNode(t.within):
		return t.anyNode()
	}
	var name string
	if len(t.beside) > 0 {
		name, _ = t.beside[0].Node.Domain(t.within)
	}
	level := slices.Index(t.topology, t.within)
	for _, d := range t.domainsOf(t.within) {
		if d.loose || len(t.beside) > 0 && d.name != name || level >= 0 && t.view.domainGPU[level][d.id] < t.gpu {
			continue
		}
		if t.ifHolds(d) != nil {
			return d
		}
	}
	return nil
}

// anyNode is anyHome for a request that stays on one node. It leaves the cell set, if workers are unlike.
func (t *search) anyNode() *domain {
	first := t.parts[t.order[0]]
	f := t.sieve(first.Shape, first.Count)
	for n := range f.nodes(t.layout, &t.layout.all) {
		if t.simple {
			if t.view.room(n, first.Shape, t.total, anywhere) == t.total {
				return only(n)
			}
			continue
		}
		cells := []cell{{id: anywhere}}
		if first.Shape.within != "" {
			cells = t.view.space(n).cells(first.Shape, anywhere)
		}
		for _, c := range cells {
			if t.cell = c.id; t.view.gpu[n.rank] >= t.gpu && t.ifHolds(only(n)) != nil {
				return only(n)
			}
			t.view.refresh()
		}
	}
	return nil
}

// cell returns the zone or island that an alloc is in, if the level is one of those.
func (a *Alloc) cell(level model.Level) int {
	b := a.Node.kind.board
	switch {
	case level == model.WithinNUMA && a.zone != anywhere:
		return a.zone
	case level == model.WithinNode || len(a.pieces) == 0 || a.pieces[0].card >= len(b.cards):
		return anywhere
	case level == model.WithinNUMA:
		return b.cards[a.pieces[0].card].zone
	}
	return b.island(a.pieces[0].card)
}

func (t *search) sieve(s *Shape, count int) sieve {
	f := t.sieveFor(t.view, s, count)
	if t.bound != nil {
		f.and(t.bound)
	}
	return f
}

// count returns how many workers of a shape fit in a domain, up to most.
func (t *search) count(f *sieve, s *Shape, in *domain, most int) int {
	total := 0
	for n := range f.nodes(t.layout, in) {
		if total += t.view.room(n, s, most-total, t.cell); total == most {
			break
		}
	}
	return total
}

func (t *search) ifHolds(d *domain) *domain {
	for _, part := range t.order {
		if p := t.parts[part]; t.simple || !p.Shape.HasRules() {
			if f := t.sieve(p.Shape, 1); t.count(&f, p.Shape, d, p.Count) < p.Count {
				return nil
			}
		}
	}
	if t.simple {
		return d
	}
	found := t.backtrackIn(d)
	t.undo(0)
	t.view.refresh()
	if !found {
		return nil
	}
	return d
}

// mostSetbacks bounds how often one search takes a worker back.
const mostSetbacks = 2000

// backtrackIn places all workers in a domain without packing, and leaves them on trial.
func (t *search) backtrackIn(d *domain) bool {
	t.steps = max(t.steps, 1)
	return t.backtrack(d, 0, 0, 0)
}

// backtrack places the workers from the given one of the given part on. Equal workers without
// rules go in the order of their nodes, from rank from, since any other order gives the same.
func (t *search) backtrack(d *domain, at, done, from int) bool {
	part := t.order[at]
	s := t.parts[part].Shape
	if done == t.parts[part].Count {
		return at+1 == len(t.order) || t.backtrack(d, at+1, 0, 0)
	}
	var tried []*Node
	f, keep := t.sieve(s, 1), len(t.placed)
	for n := range f.nodes(t.layout, d) {
		if n.rank < from && !s.HasRules() || t.view.room(n, s, 1, t.cell) == 0 ||
			slices.ContainsFunc(tried, func(other *Node) bool { return t.twins(n, other) }) {
			continue
		}
		for _, held := range t.ways(n, s) {
			zone := anywhere
			if s.within == model.WithinNUMA {
				zone = t.cell
			}
			if held == nil {
				t.settle(n, part, 1)
			} else {
				t.try(n, part, held, s.fitOn(n.kind.board).scalars(s, n.kind), zone)
			}
			if t.backtrack(d, at, done+1, n.rank) {
				return true
			}
			t.undo(keep)
			if t.steps--; t.steps <= 0 {
				return false
			}
			t.view.refresh()
		}
		if t.view.space(n).idle {
			tried = append(tried, n)
		}
	}
	return false
}

// ways lists the different parts of cards that one worker could take. Nil stands for the usual choice.
func (t *search) ways(n *Node, s *Shape) [][]piece {
	if !s.wantsGPU || s.cards > 0 {
		return [][]piece{nil}
	}
	var ways [][]piece
	sp, pieces := t.view.space(n), s.fitOn(n.kind.board).pieces
	if s.within != "" {
		pieces = t.bestCell(n, s, 1).pieces
	}
	for _, p := range pieces {
		if sp.takes(&p) && !slices.ContainsFunc(ways, func(w []piece) bool { return sp.same(&p, &w[0]) }) {
			ways = append(ways, []piece{p})
		}
	}
	slices.SortStableFunc(ways, func(a, b []piece) int { return cmp.Compare(sp.cards[a[0].card].share, sp.cards[b[0].card].share) })
	return ways
}

// same reports whether taking either piece leaves as much.
func (sp *space) same(p, q *piece) bool {
	return sp.cards[p.card] == sp.cards[q.card] && p.slots() == q.slots() && alike(sp.kind.board, p, q)
}

// twins reports whether n is to this request what another node is, which is idle.
func (t *search) twins(n, idle *Node) bool {
	return n.kind == idle.kind && t.view.space(n).idle && !slices.ContainsFunc(t.order, func(part int) bool {
		s := t.parts[part].Shape
		return s.allowed.has(n.rank) != s.allowed.has(idle.rank) || slices.ContainsFunc(s.spec.Rules, func(r model.Rule) bool {
			return n.counterDomain(r.Counter.Level) != idle.counterDomain(r.Counter.Level)
		})
	})
}
