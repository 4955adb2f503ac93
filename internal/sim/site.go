package sim

import (
	"fmt"
	"maps"
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/resource"
)

// site is a cluster divided by its guarantees.
type site struct {
	parts  []*part
	partOf map[model.QueuePath]*part
	// nodes are the declared ones, cut up where parts share one. pieces gives the places of each declared node's.
	nodes  []model.Node
	pieces [][]int
}

// part is what one queue's guarantee owns beyond its children's. It serves the leaves that have no nearer guarantee.
type part struct {
	name string
	// owed is the cards that it has yet to be given, by model; "" stands for any.
	owed  map[string]int
	cards int
	// max holds what is guaranteed beside GPUs.
	max resource.List
	// needs has an entry for each model that its jobs name: the cards of the largest job that takes no other.
	needs map[string]int
	// has counts the cards that it has been given, by model.
	has   map[string]int
	nodes []model.NodeName
}

func divide(file *config.File) *site {
	s := &site{partOf: map[model.QueuePath]*part{}}
	capacity := config.Capacity(file.Nodes)
	root := model.Queue{Queues: file.Config.Queues}
	if len(root.Queues) == 0 {
		root.Queues = []model.Queue{{Name: string(model.DefaultQueue)}}
	}
	// Guarantees above capacity shrink in proportion, as they do in the engine.
	promised := max(guaranteedGPUs(&root), capacity[resource.GPU], 1)
	cardsFor := func(a resource.Amount) int {
		return int((resource.MulDiv(max(a, 0), capacity[resource.GPU], promised) + resource.Whole/2) / resource.Whole)
	}
	var visit func(q *model.Queue, path model.QueuePath, above *part)
	visit = func(q *model.Queue, path model.QueuePath, above *part) {
		own, gpus := q.Guarantees(), guaranteedGPUs(q)
		if path == "" {
			gpus = promised
		}
		for i := range q.Queues {
			gpus -= guaranteedGPUs(&q.Queues[i])
			for n, a := range q.Queues[i].Guarantees() {
				own[n] -= a
			}
		}
		maps.DeleteFunc(own, func(_ resource.Name, a resource.Amount) bool { return a <= 0 })
		if path == "" || gpus > 0 || (capacity[resource.GPU] == 0 && len(own) > 0) {
			above = &part{
				name: fmt.Sprint("part-", len(s.parts)), owed: map[string]int{"": cardsFor(gpus)}, max: resource.List{},
				needs: map[string]int{}, has: map[string]int{},
			}
			for n, a := range own {
				if gpuModel, ok := n.Model(); ok {
					above.owed[gpuModel] = cardsFor(a)
					above.owed[""] -= above.owed[gpuModel]
				} else if n != resource.GPU {
					above.max[n] = a
				}
			}
			s.parts = append(s.parts, above)
		}
		if len(q.Queues) == 0 {
			s.partOf[path] = above
		}
		for i := range q.Queues {
			visit(&q.Queues[i], path.Child(q.Queues[i].Name), above)
		}
	}
	visit(&root, "", nil)
	return s
}

// guaranteedGPUs is a queue's guarantee of all models together, and at least its children's.
func guaranteedGPUs(q *model.Queue) resource.Amount {
	var models, children resource.Amount
	for n, a := range q.Guarantee {
		if _, ok := n.Model(); ok {
			models += a
		}
	}
	for i := range q.Queues {
		children += guaranteedGPUs(&q.Queues[i])
	}
	return max(q.Guarantee[resource.GPU], models, children)
}

// A claim says how many more cards of a model a part takes in one round, and which debt they settle.
type claim func(p *part, gpuModel string) (debt string, cards int)

// claims are the rounds: cards of a guaranteed model, those without which a job cannot run, those that jobs name, and any.
var claims = []claim{
	func(p *part, gpuModel string) (string, int) {
		if gpuModel == "" {
			return "", 0
		}
		return gpuModel, p.owed[gpuModel]
	},
	func(p *part, gpuModel string) (string, int) {
		if p.has[gpuModel] >= p.needs[gpuModel] {
			return "", 0
		}
		return "", p.owed[""]
	},
	func(p *part, gpuModel string) (string, int) {
		if _, named := p.needs[gpuModel]; !named {
			return "", 0
		}
		return "", p.owed[""]
	},
	func(p *part, _ string) (string, int) { return "", p.owed[""] },
}

// handOutNodes gives each part its cards. In each round whole nodes go first, so that as few as possible are cut.
// All parts share the nodes without GPUs.
func (s *site) handOutNodes(nodes []model.Node) {
	s.pieces = make([][]int, len(nodes))
	free := make([][]int, len(nodes))
	for i := range nodes {
		if free[i] = inService(&nodes[i]); len(free[i]) == 0 {
			s.add(i, nodes[i], s.parts...)
		}
	}
	models := config.Models(config.Capacity(nodes))
	serve := func(p *part, wants claim, mayCut bool) {
		names := p.namesOf(models)
		for i := range nodes {
			if len(free[i]) == 0 {
				continue
			}
			gpuModel := names[nodes[i].Cards[free[i][0]].Model]
			debt, count := wants(p, gpuModel)
			if count = min(count, len(free[i])); count == len(free[i]) || (mayCut && count > 0) {
				s.add(i, piece(&nodes[i], free[i][:count], len(s.pieces[i])), p)
				p.owed[debt], p.has[gpuModel], p.cards, free[i] = p.owed[debt]-count, p.has[gpuModel]+count, p.cards+count, free[i][count:]
			}
		}
	}
	// The first part is what no queue is guaranteed, so it comes last.
	parts := slices.Concat(s.parts[1:], s.parts[:1])
	for _, wants := range claims {
		for _, mayCut := range []bool{false, true} {
			for _, p := range parts {
				serve(p, wants, mayCut)
			}
		}
	}
	for i := range nodes {
		if len(free[i]) > 0 {
			s.add(i, piece(&nodes[i], free[i], len(s.pieces[i])))
		}
	}
}

// namesOf gives each model the name that the part's guarantee, or else its jobs, know it by.
func (p *part) namesOf(models []string) map[string]string {
	known := slices.Concat(slices.Sorted(maps.Keys(p.owed)), slices.Sorted(maps.Keys(p.needs)))
	names := map[string]string{}
	for _, gpuModel := range models {
		if i := slices.IndexFunc(known, func(name string) bool { return name != "" && placement.Finds(models, name, gpuModel) }); i >= 0 {
			names[gpuModel] = known[i]
		}
	}
	return names
}

func inService(node *model.Node) (cards []int) {
	for i, card := range node.Cards {
		if card.Out == "" {
			cards = append(cards, i)
		}
	}
	return cards
}

func (s *site) add(declared int, node model.Node, owners ...*part) {
	s.pieces[declared], s.nodes = append(s.pieces[declared], len(s.nodes)), append(s.nodes, node)
	for _, p := range owners {
		p.nodes = append(p.nodes, node.Name)
	}
}

// piece returns a node of some of another's cards, with their part of all else that it has.
func piece(whole *model.Node, cards []int, number int) model.Node {
	node, all := *whole, len(inService(whole))
	if len(cards) == all {
		return node
	}
	node.Name = model.NodeName(fmt.Sprintf("%s#%d", whole.Name, number))
	node.Cards, node.Links, node.Capacity, node.Reserved = nil, nil, resource.List{}, nil
	for n, a := range whole.Capacity {
		node.Capacity[n] = resource.MulDiv(max(a-whole.Reserved[n], 0), resource.Amount(len(cards)), resource.Amount(all))
	}
	for _, c := range cards {
		node.Cards = append(node.Cards, whole.Cards[c])
		if len(whole.Links) > 0 {
			row := make([]model.Link, len(cards))
			for i, other := range cards {
				row[i] = whole.Links[c][other]
			}
			node.Links = append(node.Links, row)
		}
	}
	return node
}

func (s *site) nodeSets() map[string][]model.NodeName {
	sets := map[string][]model.NodeName{}
	for _, p := range s.parts {
		sets[p.name] = p.nodes
	}
	return sets
}
