package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// Shape is what one worker needs. Equal needs share one Shape.
type Shape struct {
	key   string
	hash  uint64
	holds int
	spec  model.Shape
	// within is nvlink, numa or empty.
	within model.Level

	wantsGPU bool
	// cards counts whole cards. Otherwise share and memory are of one card, and either may be zero.
	cards         int
	share, memory resource.Amount
	scalars       resource.Demand
	// shared lists the resources of which it gets its GPUs' share of the node's.
	shared []resource.Index

	// The rest is worked out by prepared. counted is scalars without the pools.
	layout  *layout
	rights  uint64
	counted resource.Demand
	fits    []fit
	allowed bitset
	// leastShare is the least that it takes of one card.
	leastShare resource.Amount

	least     resource.Demand
	exact     bool
	inventory uint64
}

// A fit is how a shape goes on one board.
type fit struct {
	// pieces has each way to use each card that will do. Those of one card do not overlap.
	pieces    []piece
	everyCard bool
	// share is the least that one worker takes of the board's cards.
	share resource.Amount
}

// Shape returns the one Shape for these needs, and holds it until Release.
// The reason is for needs that no hardware could meet.
func (c *Cluster) Shape(spec model.Shape, within model.Level) (*Shape, *model.Reason) {
	if within != model.WithinNVLink && within != model.WithinNUMA {
		within = ""
	}
	spec = canonical(spec)
	key := keyOf(spec, within)
	s := c.shapes[key]
	if s == nil {
		if reason := nonsense(spec); reason != nil {
			return nil, reason
		}
		s = &Shape{key: key, hash: hashOf(key), spec: spec, within: within, scalars: c.scalarsOf(spec.Resources)}
		s.share, s.memory = spec.Resources[resource.GPU], spec.Resources[resource.GPUMemory]
		s.wantsGPU = s.share > 0 || s.memory > 0 || spec.MIG != ""
		if spec.MIG != "" {
			s.share = 0
		} else if s.share >= resource.Whole {
			s.cards, s.share = int(s.share/resource.Whole), resource.Whole
			s.memory = (s.memory + resource.Amount(s.cards) - 1) / resource.Amount(s.cards)
		}
		for _, name := range spec.NodeShare {
			if _, stated := spec.Resources[name]; !stated && s.wantsGPU {
				s.shared = append(s.shared, c.reg.Index(name))
			}
		}
		c.shapes[key] = s
	}
	s.holds++
	return s, nil
}

// Release drops one hold on a shape.
func (c *Cluster) Release(s *Shape) {
	if s.holds--; s.holds == 0 {
		delete(c.shapes, s.key)
	}
}

// Key returns text that is equal for equal needs.
func (s *Shape) Key() string { return s.key }

// HasRules reports whether a change on one node may make room for the shape on another.
func (s *Shape) HasRules() bool { return len(s.spec.Rules) > 0 }

func canonical(spec model.Shape) model.Shape {
	for _, a := range spec.Resources {
		if a == 0 {
			spec.Resources = maps.Clone(spec.Resources)
			maps.DeleteFunc(spec.Resources, func(_ resource.Name, a resource.Amount) bool { return a == 0 })
			break
		}
	}
	spec.Models, spec.NodeShare = sortedSet(spec.Models, cmp.Compare), sortedSet(spec.NodeShare, cmp.Compare)
	spec.Marks = sortedSet(spec.Marks, compareCounters)
	spec.Rules = sortedSet(spec.Rules, func(a, b model.Rule) int {
		return cmp.Or(compareCounters(a.Counter, b.Counter), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.MaxSkew, b.MaxSkew),
			cmp.Compare(a.MinDomains, b.MinDomains), cmp.Compare(a.NodeSet, b.NodeSet))
	})
	spec.MIG = strings.ToLower(spec.MIG)
	return spec
}

func compareCounters(a, b model.Counter) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Level, b.Level))
}

func sortedSet[T comparable](list []T, compare func(a, b T) int) []T {
	if len(list) < 2 {
		return list
	}
	return slices.Compact(slices.SortedFunc(slices.Values(list), compare))
}

func keyOf(spec model.Shape, within model.Level) string {
	key := make([]byte, 0, 96)
	text := func(tag byte, value string) {
		key = append(append(strconv.AppendInt(append(key, tag), int64(len(value)), 10), ':'), value...)
	}
	for _, name := range spec.Resources.Names() {
		text(' ', string(name))
		key = strconv.AppendInt(append(key, '='), int64(spec.Resources[name]), 10)
	}
	for _, name := range spec.Models {
		text('m', name)
	}
	for _, name := range spec.NodeShare {
		text('n', string(name))
	}
	if len(spec.Selector)+len(spec.Marks)+len(spec.Rules) > 0 {
		key = fmt.Appendf(key, " %q %q", spec.Selector, spec.Marks) // fmt sorts a map's keys
		for _, r := range spec.Rules {
			key = fmt.Appendf(key, " %q %q %d %d %q", r.Kind, r.Counter, r.MaxSkew, r.MinDomains, r.NodeSet)
		}
	}
	for i, value := range []string{spec.MIG, spec.StorageClass, spec.NodeSet, string(within)} {
		if value != "" {
			text("gcsw"[i], value)
		}
	}
	return string(key)
}

func nonsense(spec model.Shape) *model.Reason {
	refuse := func(message, advice string) *model.Reason {
		return &model.Reason{Kind: model.ReasonBadRequest, Permanent: true, Message: message, Advice: advice}
	}
	for _, name := range spec.Resources.Names() {
		if m, isModel := name.Model(); isModel {
			return refuse(fmt.Sprintf("%q is a name for quotas, which a worker cannot ask for", name), fmt.Sprintf("ask for gpu, with gpuModel %q", m))
		}
		if a := spec.Resources[name]; a < 0 || a > resource.Largest {
			return refuse(fmt.Sprintf("each worker asks for %s of %q", resource.Format(name, a), name), "write 0 to "+resource.Format(name, resource.Largest))
		}
	}
	gpu := spec.Resources[resource.GPU]
	asked := "each worker asks for " + resource.Describe(resource.GPU, gpu)
	switch {
	case gpu > resource.Whole && gpu%resource.Whole != 0:
		return refuse(asked+", but a worker takes whole cards or a part of one",
			fmt.Sprintf("try --gpu %d or --gpu %d", gpu/resource.Whole, gpu/resource.Whole+1))
	case spec.MIG != "" && gpu != 0 && gpu != resource.Whole:
		return refuse(asked+" and a MIG profile, but a worker takes one slice", "leave out --gpu, and use --workers for more slices")
	}
	for _, r := range spec.Rules {
		if r.Kind != model.RuleAbsent && r.Kind != model.RulePresent && r.Kind != model.RuleSpread {
			return refuse(fmt.Sprintf("there is no rule of kind %q", r.Kind), "write absent, present or spread")
		}
	}
	return nil
}

// prepared brings what a shape knows of the cluster up to date.
func (c *Cluster) prepared(s *Shape) *Shape {
	if s.layout != c.layout || s.rights != c.rights || s.layout == nil {
		c.prepare(s)
	}
	return s
}

func (c *Cluster) prepare(s *Shape) {
	l := c.laidOut()
	if s.layout != l {
		s.counted = slices.DeleteFunc(slices.Clone(s.scalars), func(p resource.Part) bool {
			_, pooled := c.pools[c.reg.Name(p.Index)]
			return pooled
		})
		s.fits, s.leastShare = make([]fit, len(l.boards)), resource.Whole
		for i, b := range l.boards {
			s.fits[i] = c.newFit(s, b)
			for _, p := range s.fits[i].pieces {
				s.leastShare = min(s.leastShare, p.share)
			}
		}
	}
	s.layout, s.rights, s.allowed = l, c.rights, l.newSet()
	for _, k := range l.kinds {
		if s.suits(k) {
			k.nodes.addTo(s.allowed)
		}
	}
	for label, value := range s.spec.Selector {
		s.allowed.keep(l.labelled(label, value))
	}
	if s.spec.NodeSet != "" {
		s.allowed.keep(c.inSet(s.spec.NodeSet))
	}
}

// suits reports whether one worker fits an idle node of this kind.
func (s *Shape) suits(k *kind) bool {
	return (s.spec.StorageClass == "" || s.spec.StorageClass == k.storageClass) && k.empty.room(s, 1) > 0
}

func (s *Shape) fitOn(b *board) *fit { return &s.fits[b.id] }

func (c *Cluster) allows(s *Shape, cardModel string) bool {
	return len(s.spec.Models) == 0 || slices.ContainsFunc(s.spec.Models, func(name string) bool { return c.Finds(name, cardModel) })
}

func (c *Cluster) newFit(s *Shape, b *board) fit {
	if !s.wantsGPU {
		return fit{}
	}
	f := fit{share: resource.Whole}
	allowed := false
	for i := range b.cards {
		if i == 0 || b.cards[i].model != b.cards[i-1].model {
			allowed = c.allows(s, b.cards[i].model)
		}
		if allowed && !b.cards[i].excluded {
			f.pieces = s.appendPieces(f.pieces, i, &b.cards[i])
		}
	}
	for _, p := range f.pieces {
		f.share = min(f.share, p.share)
	}
	f.share *= resource.Amount(max(1, s.cards))
	f.everyCard = len(f.pieces) == b.usable
	return f
}

func (s *Shape) appendPieces(pieces []piece, index int, on *card) []piece {
	enough := on.memory == 0 || s.memory <= on.memory
	switch {
	case s.cards > 0:
		if enough && on.mig != model.MIGFixed {
			pieces = append(pieces, piece{card: index, share: resource.Whole, memory: cmp.Or(on.memory, s.memory)})
		}
	case on.mig != "":
		// Of the slices that Allot could cut, only the smallest profile that will do is offered.
		profile := s.spec.MIG
		for i := range on.slices {
			if cut := &on.slices[i]; (profile == "" || cut.profile == profile) && cut.share >= s.share && cut.memory >= s.memory {
				pieces = append(pieces, piece{index, cut.share, cut.memory, cut})
				if on.mig == model.MIGDynamic {
					profile = cut.profile
				}
			}
		}
	case s.spec.MIG == "" && enough && (s.share > 0 || on.memory > 0):
		share, memory := on.bothBooks(s.share, s.memory)
		pieces = append(pieces, piece{card: index, share: share, memory: memory})
	}
	return pieces
}

// bothBooks fills in whichever of compute and memory is left out, as the same part of the card.
func (c *card) bothBooks(share, memory resource.Amount) (_, _ resource.Amount) {
	switch {
	case share == 0 && memory > 0 && c.memory > 0:
		share = min(resource.Whole, max(1, resource.MulDiv(memory, resource.Whole, c.memory)))
	case share == 0:
		share = resource.Whole
	}
	return share, cmp.Or(memory, resource.MulDiv(c.memory, min(share, resource.Whole), resource.Whole))
}

// nodeShare returns a worker's GPUs' share of what a node has of one resource.
func (f *fit) nodeShare(k *kind, i resource.Index) resource.Amount {
	all := k.empty.scalars.At(i)
	if all == plenty || k.board.usable == 0 {
		return 0
	}
	return resource.MulDiv(all, f.share, resource.Amount(k.board.usable)*resource.Whole)
}

// scalars returns all that a worker takes of a node, apart from the cards.
func (f *fit) scalars(s *Shape, k *kind) resource.Demand {
	d := s.scalars
	for _, i := range s.shared {
		if a := f.nodeShare(k, i); a > 0 {
			d = d.Plus(resource.Demand{{Index: i, Amount: a}}, 1)
		}
	}
	return d
}

// Least returns the least that one worker can be charged on any hardware that suits it. exact says
// that every charge equals it, apart from gpu/<model> and gpuMemory.
func (c *Cluster) Least(s *Shape) (d resource.Demand, exact bool) {
	if s.inventory == c.inventory {
		return s.least, s.exact
	}
	var least resource.List
	s.exact = true
	for _, k := range c.laidOut().kinds {
		if !c.prepared(s).suits(k) {
			continue
		}
		f := s.fitOn(k.board)
		for i := range max(1, len(f.pieces)) {
			if i > 0 && alike(k.board, &f.pieces[i-1], &f.pieces[i]) {
				continue
			}
			charge := resource.List{}.With(c.reg.List(f.scalars(s, k)))
			if s.wantsGPU {
				p, count := f.pieces[i], resource.Amount(max(1, s.cards))
				charge[resource.GPU], charge[resource.GPUMemory] = count*p.share, count*p.memory
				for _, name := range c.quotaNames(k.board.cards[p.card].model) {
					charge[name] = count * p.share
				}
			}
			least = s.lesser(least, charge)
		}
	}
	if least == nil {
		least, s.exact = resource.List{}.With(s.spec.Resources), s.share > 0 || !s.wantsGPU
		if s.spec.MIG != "" {
			least[resource.GPU], _ = measure(s.spec.MIG, nil, 0)
		}
		if len(s.spec.Models) == 1 && s.spec.Models[0] != "" {
			least[resource.OfModel(s.spec.Models[0])] = least[resource.GPU]
		}
	}
	s.least, s.inventory = c.reg.Demand(least), c.inventory
	return s.least, s.exact
}

// alike reports whether two pieces differ only in their place.
func alike(b *board, p, q *piece) bool {
	return p.share == q.share && p.memory == q.memory && b.cards[p.card].model == b.cards[q.card].model
}

// lesser lowers least to charge, and notes if they differ.
func (s *Shape) lesser(least, charge resource.List) resource.List {
	if least == nil {
		return charge
	}
	for name := range least.With(charge) {
		if _, isModel := name.Model(); !isModel && name != resource.GPUMemory && least[name] != charge[name] {
			s.exact = false
		}
		least[name] = min(least[name], charge[name])
	}
	return least
}
