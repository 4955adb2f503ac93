package placement

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"unicode"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

// plenty is what a node has of a resource that it does not count.
const plenty resource.Amount = 1 << 62

// A board is a node's cards and their wiring. Nodes that are built alike share one.
type board struct {
	key   string
	holds int
	// id and nodes hold for the present layout.
	id    int
	nodes *domain
	cards []card
	// usable counts the cards that are not excluded.
	usable int
	zones  int
	// uniform says that the cards are all alike, and none has MIG.
	uniform bool
	wiring
	outlook outlook
}

type card struct {
	model string
	// memory is less the reserve, and zero if unknown.
	memory   resource.Amount
	zone     int
	excluded bool
	mig      model.MIGMode
	slices   []slice
}

// A kind is a board with the rest of a node's hardware. Idle nodes of one kind are interchangeable.
type kind struct {
	key          string
	holds        int
	hash         uint64
	board        *board
	storageClass string
	list         resource.List
	// parts has the GPU that one unit of a resource counts as.
	parts resource.Demand
	empty space
	// nodes holds for the present layout.
	nodes *domain
}

func (c *Cluster) holdKind(spec *model.Node) *kind {
	list := resource.List{}
	for name, a := range spec.Capacity {
		if _, isModel := name.Model(); !isModel && name != resource.GPU && name != resource.GPUMemory {
			list[name] = max(0, a-spec.Reserved[name])
		}
	}
	boardKey := boardKey(spec)
	key := fmt.Sprintf("%s %q %q", boardKey, spec.StorageClass, list)
	if len(spec.Parts) > 0 {
		key += " " + spec.Parts.String()
	}
	k := c.kinds[key]
	if k == nil {
		b := c.boards[boardKey]
		if b == nil {
			b = newBoard(boardKey, spec)
			c.boards[boardKey] = b
			c.listModels()
		}
		b.holds++
		k = &kind{key: key, hash: hashOf(key), board: b, storageClass: spec.StorageClass, list: list, parts: c.scalarsOf(spec.Parts)}
		k.fillEmpty(c.reg)
		c.kinds[key] = k
		c.inventory++
	}
	k.holds++
	return k
}

func (c *Cluster) releaseKind(k *kind) {
	if k.holds--; k.holds > 0 {
		return
	}
	delete(c.kinds, k.key)
	c.inventory++
	if k.board.holds--; k.board.holds == 0 {
		delete(c.boards, k.board.key)
		c.listModels()
	}
}

// inParts returns the GPU that these amounts of the node's other resources count as.
func (k *kind) inParts(scalars resource.Demand) (gpu resource.Amount) {
	for _, p := range k.parts {
		gpu += min(resource.MulDiv(scalars.At(p.Index), p.Amount, 1), resource.Largest)
	}
	return gpu
}

func hashOf(key string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(key))
	return h.Sum64()
}

func boardKey(spec *model.Node) string {
	key := fmt.Appendf(nil, "%d", spec.NUMAZones)
	for _, c := range spec.Cards {
		key = fmt.Appendf(key, " %q %d %d %d %t %s", c.Model, c.Memory, c.ReservedMemory, c.NUMA, c.Out == model.CardExcluded, c.MIG)
		if c.MIG == model.MIGFixed {
			for _, s := range c.Slices {
				key = fmt.Appendf(key, " %q@%d", s.Profile, s.Start)
			}
		}
	}
	for _, row := range spec.Links {
		for _, link := range row {
			key = append(append(key, ' '), link...)
		}
		key = append(key, ';')
	}
	return string(key)
}

func newBoard(key string, spec *model.Node) *board {
	const mostZones = 64
	b := &board{key: key, zones: min(max(1, spec.NUMAZones), mostZones)}
	for _, c := range spec.Cards {
		next := card{model: c.Model, zone: min(max(0, c.NUMA), mostZones-1), excluded: c.Out == model.CardExcluded, mig: c.MIG}
		if c.Memory > 0 {
			next.memory = max(1, c.Memory-c.ReservedMemory)
		}
		next.slices = slicesOf(c, next.memory)
		b.cards, b.zones = append(b.cards, next), max(b.zones, next.zone+1)
		if !next.excluded {
			b.usable++
		}
	}
	b.uniform = !slices.ContainsFunc(b.cards, func(c card) bool {
		return c.excluded || c.mig != "" || c.model != b.cards[0].model || c.memory != b.cards[0].memory
	})
	b.wire(spec.Links)
	return b
}

func (k *kind) fillEmpty(reg *resource.Registry) {
	sp := &k.empty
	sp.kind, sp.open, sp.idle = k, true, true
	sp.scalars.Set(resource.CPUIndex, plenty)
	sp.scalars.Set(resource.MemoryIndex, plenty)
	for _, p := range reg.Parts(k.list) {
		sp.scalars.Set(p.Index, p.Amount)
	}
	for _, c := range k.board.cards {
		free := cardSpace{share: resource.Whole, memory: c.memory}
		if c.memory == 0 {
			free.memory = plenty
		}
		if c.excluded {
			free = cardSpace{taken: allSlots}
		}
		sp.cards = append(sp.cards, free)
	}
	sp.zones = slices.Repeat([]resource.Amount{sp.scalars[resource.CPUIndex] / resource.Amount(k.board.zones)}, k.board.zones)
	sp.sum()
}

// Models returns the models of all cards, sorted. A card with no model counts as "".
func (c *Cluster) Models() []string { return c.models }

func (c *Cluster) listModels() {
	seen := map[string]bool{}
	for _, b := range c.boards {
		for _, card := range b.cards {
			seen[card.model] = true
		}
	}
	c.models = slices.Sorted(maps.Keys(seen))
}

// CountModels lists the model names that quotas use. A card counts as gpu/<name> for each that
// finds it, besides its own model. The Charge of every alloc may change, if the list does.
func (c *Cluster) CountModels(names []string) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if slices.Equal(names, c.quotaModels) {
		return
	}
	for _, name := range c.quotaModels {
		c.capacity.Set(c.reg.Index(resource.OfModel(name)), 0)
	}
	c.quotaModels = names
	c.naming++
	c.inventory++
	c.countModels()
}

func (c *Cluster) countModels() {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.liveCards)), c.quotaModels) {
		if name == "" {
			continue
		}
		total := c.liveCards[name]
		for _, m := range c.models {
			if m != name && slices.Contains(c.quotaModels, name) && c.Finds(name, m) {
				total += c.liveCards[m]
			}
		}
		c.capacity.Set(c.reg.Index(resource.OfModel(name)), total)
	}
}

// quotaNames returns the resources that a card of this model counts as, besides gpu.
func (c *Cluster) quotaNames(cardModel string) []resource.Name {
	if cardModel == "" {
		return nil
	}
	names := []resource.Name{resource.OfModel(cardModel)}
	for _, name := range c.quotaModels {
		if name != cardModel && c.Finds(name, cardModel) {
			names = append(names, resource.OfModel(name))
		}
	}
	return names
}

// Finds is the function Finds, for the cluster's models.
func (c *Cluster) Finds(name, cardModel string) bool { return Finds(c.models, name, cardModel) }

// Finds reports whether a name in a request or a quota means cards of this model. The exact name of
// one of a cluster's models means that model alone. Any other finds the models that have its words, in
// order and in any case: A100 and a100-80gb find "NVIDIA A100-SXM4-80GB", and A10 does not.
func Finds(models []string, name, cardModel string) bool {
	if name == cardModel || slices.Contains(models, name) {
		return name == cardModel
	}
	return hasWords(cardModel, name)
}

func hasWords(text, name string) bool {
	split := func(s string) []string {
		return strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	have, want := split(text), split(name)
	if len(want) == 0 {
		return false
	}
	for i := 0; i < len(have) && len(want) > 0; i++ {
		switch {
		case have[i] == want[0]:
			want = want[1:]
		case i+1 < len(have) && have[i]+have[i+1] == want[0]: // RTX4090 finds "RTX 4090"
			want, i = want[1:], i+1
		}
	}
	return len(want) == 0
}
