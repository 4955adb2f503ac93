package placement

import (
	"cmp"
	"math"
	"slices"

	"allot.dev/allot/internal/resource"
)

// arrange places a request that fits in home, as closely as it can.
func (t *search) arrange(home *domain) bool {
	l := t.layout
	level := slices.Index(t.topology, t.within)
	switch {
	case t.within == "":
		level = len(l.levels)
	case insideNode(t.within) && t.simple && len(t.beside) == 0:
		return t.onOneNode(&l.all)
	case insideNode(t.within):
		return t.fill(home, -1)
	case level < 0 || len(t.beside) > 0 || t.spread || t.total == 1:
		// Settle the domain first, and look no further than it.
		t.keepTo(t.homes(home, level))
		level = len(l.levels)
	default:
		t.keepTo(l.levels[level])
	}
	if t.spread {
		return t.scatter()
	}
	if len(t.beside) > 0 {
		last := t.beside[len(t.beside)-1].Node
		for i, d := range append([]*domain{only(last)}, last.domains...) {
			if !d.loose && t.ifHolds(d) != nil {
				return t.fill(d, i-1)
			}
		}
	}
	if t.simple && t.onOneNode(&l.all) {
		return true
	}
	for i := range min(level+1, len(l.levels)) {
		if d := t.tightest(l.levels[i], i); d != nil {
			return t.fill(d, i)
		}
	}
	return level == len(l.levels) && t.fill(&l.all, level)
}

// keepTo bounds the search to the labelled ones of some domains.
func (t *search) keepTo(domains []*domain) {
	t.bound = t.layout.bound
	clear(t.bound)
	for _, d := range domains {
		if !d.loose {
			d.addTo(t.bound)
		}
	}
}

// homes returns the domains of Within to place in: one, or for a lone worker all.
func (t *search) homes(first *domain, level int) []*domain {
	domains := t.domainsOf(t.within)
	switch {
	case len(t.beside) > 0:
		return []*domain{first}
	case t.total == 1:
		return domains
	}
	return []*domain{cmp.Or(t.tightest(domains, level), first)}
}

// shortlist is how many domains, of those with the least free GPU, have their room counted in full.
const shortlist = 8

// tightest returns the domain that holds the request with the least room to spare, or nil.
// level is the domains' place in the topology, or negative.
func (t *search) tightest(domains []*domain, level int) *domain {
	type entry struct {
		domain *domain
		gpu    resource.Amount
	}
	s := t.parts[t.order[0]].Shape
	f := t.sieve(s, 1)
	list := make([]entry, 0, shortlist+1)
	for i, d := range domains {
		var gpu resource.Amount
		if level >= 0 {
			if gpu = t.view.domainGPU[level][i]; gpu < t.gpu || len(list) == shortlist && gpu >= list[shortlist-1].gpu {
				continue
			}
		}
		if d.loose || t.simple && t.count(&f, s, d, t.total) < t.total || !t.simple && t.ifHolds(d) == nil {
			continue
		}
		at := len(list)
		for at > 0 && list[at-1].gpu > gpu {
			at--
		}
		if list = slices.Insert(list, at, entry{d, gpu}); level >= 0 {
			list = list[:min(len(list), shortlist)]
		}
	}
	var best *domain
	least := math.MaxInt32
	for _, e := range list {
		if room := t.count(&f, s, e.domain, least); room < least || best == nil {
			best, least = e.domain, room
		}
	}
	return best
}

// fill places every part in a domain of the given level; -1 is a node, and one past the last the cluster.
func (t *search) fill(d *domain, level int) bool {
	for _, part := range t.order {
		p := t.parts[part]
		if level <= 0 || p.Shape.HasRules() || p.Count == 1 {
			if !t.onNodes(d, part, p.Count) {
				return false
			}
			continue
		}
		shares := []share{{d, p.Count}}
		for range level {
			shares = t.divide(shares, p)
		}
		for _, sh := range shares {
			if !t.onNodes(sh.domain, part, sh.workers) {
				return false
			}
		}
	}
	return len(t.placed) == t.total
}

// A share is some workers of a part in one domain.
type share struct {
	domain  *domain
	workers int
}

// divide deals a part among the fewest children of some domains: the roomiest first, and the
// rest to the tightest that holds it. Children of one parent stay next to each other.
func (t *search) divide(parents []share, p Part) []share {
	type child struct {
		share
		parent int
	}
	f := t.sieve(p.Shape, 1)
	var children []child
	for i, parent := range parents {
		for _, d := range parent.domain.children {
			if room := t.count(&f, p.Shape, d, 2*p.Count); room > 0 {
				children = append(children, child{share{d, room}, i})
			}
		}
	}
	slices.SortStableFunc(children, func(a, b child) int { return b.workers - a.workers })
	left, used := p.Count, 0
	for ; left > 0 && used < len(children); used++ {
		best := used
		for i := used; i < len(children) && children[i].workers >= left; i++ {
			if children[i].workers < children[best].workers {
				best = i
			}
		}
		children[used] = children[best]
		children[used].workers = min(left, children[used].workers)
		left -= children[used].workers
	}
	slices.SortStableFunc(children[:used], func(a, b child) int { return a.parent - b.parent })
	shares := make([]share, used)
	for i := range shares {
		shares[i] = children[i].share
	}
	return shares
}

// onOneNode places equal workers together on the best node that holds them all.
func (t *search) onOneNode(d *domain) bool {
	part := t.order[0]
	n, _ := t.bestNode(d, t.parts[part].Shape, t.total, t.total)
	if n == nil {
		return false
	}
	t.settle(t.inTightestRack(n, t.parts[part].Shape), part, t.total)
	return true
}

// inTightestRack swaps an idle node for its twin in the rack with the least free GPU, to keep whole racks whole.
func (t *search) inTightestRack(n *Node, s *Shape) *Node {
	if len(n.domains) == 0 || !t.view.space(n).idle || !s.wantsGPU || t.spread {
		return n
	}
	f := t.sieve(s, 1)
	f.and(t.view.idle)
	free, kind, whole := t.view.domainGPU[0], n.kind, n.kind.empty.gpu
	least := free[n.domains[0].id]
	for i, gpu := range free {
		if gpu < whole || gpu >= least {
			continue
		}
		for twin := range f.nodes(t.layout, t.layout.levels[0][i]) {
			if twin.kind == kind && t.view.room(twin, s, t.total, t.cell) == t.total {
				n, least = twin, gpu
				break
			}
		}
	}
	return n
}

// onNodes places count workers of a part on the fewest nodes of a domain.
func (t *search) onNodes(d *domain, part, count int) bool {
	s := t.parts[part].Shape
	for count > 0 {
		most := count
		if s.HasRules() {
			most = 1
		}
		n, room := t.bestNode(d, s, 1, most)
		if n == nil {
			return false
		}
		idle := t.view.space(n).idle
		t.settle(n, part, room)
		if count -= room; !idle || count < room || s.HasRules() {
			continue
		}
		// Its twins are as good, and give the gang one kind of hardware.
		f := t.sieve(s, 1)
		f.and(t.view.idle)
		for twin := range f.nodes(t.layout, d) {
			if twin.kind == n.kind && t.view.room(twin, s, room, t.cell) == room {
				t.settle(twin, part, room)
				if count -= room; count < room {
					break
				}
			}
		}
	}
	return true
}

// scatter places workers one by one, each in a domain that the job does not use yet, at the largest
// level that has one. When every node with room is used, a new round begins.
func (t *search) scatter() bool {
	l, all := t.layout, t.bound
	if all == nil {
		all = l.all.words
	}
	unused := make([]bitset, len(l.levels)+1)
	reset := func(from int) {
		for i := from; i < len(unused); i++ {
			if i == 0 {
				unused[i] = append(unused[i][:0], all...)
			} else {
				unused[i] = append(unused[i][:0], unused[i-1]...)
			}
		}
	}
	use := func(n *Node) {
		only(n).removeFrom(unused[0])
		for i, d := range n.domains {
			d.removeFrom(unused[i+1])
		}
	}
	reset(0)
	for _, a := range t.beside {
		use(a.Node)
	}
	for _, part := range t.order {
		for range t.parts[part].Count {
			var n *Node
			for level := len(unused) - 1; n == nil && level >= -1; level-- {
				t.bound = unused[max(0, level)]
				if n, _ = t.bestNode(&l.all, t.parts[part].Shape, 1, 1); n == nil && level >= 0 {
					reset(level)
				}
			}
			if n == nil {
				return false
			}
			t.settle(n, part, 1)
			use(n)
		}
	}
	return true
}
