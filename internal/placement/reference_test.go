package placement

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

var seeds = flag.Uint64("seeds", 16, "how many random clusters to compare with the reference")

// A world makes random facts and requests.
type world struct {
	*rand.Rand
	policy model.Policy
	nodes  []model.Node
	set    []model.NodeName
	facts  []fact
}

type fact struct {
	at    model.Placement
	shape model.Shape
	books Books
}

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

func (w *world) node(i int) model.Node {
	n := machine(fmt.Sprint("n-", i), pick(w, "A100", "H100"),
		pick(w, "gpu=8 gpuMemory=80Gi cpu=64 memory=512Gi rdma=2", "gpu=4 gpuMemory=80Gi cpu=24", "gpu=2", "cpu=32 memory=64Gi"),
		"rack", fmt.Sprint(w.IntN(4)), "block", fmt.Sprint(w.IntN(3)), "zone", fmt.Sprint(w.IntN(3)))
	delete(n.Labels, pick(w, "rack", "block", "zone", "", "", "", "", ""))
	n.Down, n.Cordoned = w.IntN(12) == 0, w.IntN(12) == 0
	switch style := w.IntN(8); {
	case len(n.Cards) == 8 && style < 4:
		wireAs(&n, cubeMesh)
	case len(n.Cards) > 0 && style == 4:
		n.Cards[0].MIG = model.MIGDynamic
		n.Cards[1].MIG, n.Cards[1].Slices = model.MIGFixed, []model.Slice{{Profile: "3g.40gb", Start: 4}, {Profile: "1g.10gb"}, {Profile: "1g.10gb", Start: 1}}
	case len(n.Cards) > 0 && style == 5:
		n.Cards[1].Out = pick(w, model.CardFaulty, model.CardExcluded)
	case len(n.Cards) > 0 && style == 6:
		n.Cards[0].Model, n.Cards[0].Memory = "T4", 16<<30
	}
	return n
}

func (w *world) shape() model.Shape {
	s := needs(pick(w, "", "gpu=1", "gpu=1", "gpu=2", "gpu=3", "gpu=8", "gpu=0.3", "gpu=0.5", "gpuMemory=10Gi", "gpu=0.2 gpuMemory=30Gi") +
		pick(w, "", " cpu=4", " cpu=12 memory=40Gi", " cpu=1 rdma=1"))
	counter := model.Counter{Name: pick(w, "x", "y"), Level: pick[model.Level](w, "node", "zone")}
	switch w.IntN(16) {
	case 0, 1:
		s.Models = []string{pick(w, "A100", "h100")}
	case 2:
		s.Selector = map[string]string{"zone": "1"}
	case 3:
		s.NodeSet = "set"
	case 4:
		s.Resources, s.MIG = nil, pick(w, "1g.10gb", "3g.40gb")
	case 5:
		s.NodeShare = []resource.Name{resource.CPU}
	case 6, 7:
		s.Marks = []model.Counter{counter}
		s.Rules = []model.Rule{{Kind: pick(w, model.RuleAbsent, model.RulePresent, model.RuleSpread), Counter: counter, MaxSkew: 1, NodeSet: pick(w, "", "set")}}
	}
	return s
}

// restore builds a cluster from the facts alone, in a random order.
func (w *world) restore(t *testing.T, mix model.Mix) (fixture, []*Alloc) {
	f := cluster(t)
	f.reg.Index(resource.Name(fmt.Sprint("other", w.IntN(2))))
	for _, i := range w.Perm(len(w.nodes)) {
		f.SetNode(w.nodes[i])
	}
	f.Configure(w.policy)
	f.SetNodeSet("set", w.set)
	var stored model.Mix
	if text, err := json.Marshal(mix); err != nil || json.Unmarshal(text, &stored) != nil {
		t.Fatalf("the mix does not survive JSON: %v", err)
	}
	f.LoadMix(stored)
	allocs := make([]*Alloc, len(w.facts))
	for _, i := range w.Perm(len(w.facts)) {
		allocs[i] = f.Load(w.facts[i].at, f.request(w.facts[i].shape, 1, "").Parts[0].Shape, nil)
		f.Book(allocs[i], w.facts[i].books)
	}
	return f, allocs
}

func placements(allocs []*Alloc) (all []model.Placement) {
	for _, a := range allocs {
		all = append(all, a.Placement())
	}
	return all
}

// A cluster that has lived through random changes must decide as one that is built afresh from the
// same facts, with no index and no caches.
func TestTheIndexAndCachesChangeNoDecision(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := &world{Rand: rand.New(rand.NewPCG(seed, 1))}
			w.policy.Topology = pick(w, nil, []model.Level{"rack"}, []model.Level{"rack", "block"})
			for i := range pick(w, 3, 8, 20, 20, 70) {
				w.nodes = append(w.nodes, w.node(i))
			}
			live, allocs := w.restore(t, model.Mix{})
			for range 80 {
				w.change(live, allocs)
				allocs = w.compare(t, live, allocs)
			}
		})
	}
}

func (w *world) change(live fixture, allocs []*Alloc) {
	i := w.IntN(len(w.nodes))
	switch n := &w.nodes[i]; w.IntN(10) {
	case 0:
		n.Down, n.Cordoned = w.IntN(4) == 0, w.IntN(4) == 0
	case 1:
		n.Labels = w.node(i).Labels
	case 2:
		w.set = append(w.set, n.Name)
		live.SetNodeSet("set", w.set)
	case 3:
		if !slices.ContainsFunc(w.facts, func(f fact) bool { return f.at.Node == n.Name }) {
			live.RemoveNode(n.Name)
			*n = w.node(i)
		}
	case 4:
		// Try some victims, look at one view, and put them back.
		victims := allocs[w.IntN(len(allocs)+1):]
		for _, a := range victims {
			defer live.Book(a, a.Books())
			live.Book(a, a.Books()&^Staying)
		}
		live.Fits(live.request(w.shape(), 1, ""), pick(w, running, Staying|Claimed))
		return
	default:
		if len(allocs) > 0 {
			j := w.IntN(len(allocs))
			w.facts[j].books = pick(w, 0, 0, 0, Present, running, Held)
			live.Book(allocs[j], w.facts[j].books)
		}
		return
	}
	live.SetNode(w.nodes[i])
}

// compare puts one random request to both clusters, and books the answer.
func (w *world) compare(t *testing.T, live fixture, allocs []*Alloc) []*Alloc {
	plain, plainAllocs := w.restore(t, live.Mix())
	plain.plain = true
	view := pick(w, running, everyBook, everyBook&^Held, Staying|Claimed, 0)
	a := &Request{Within: pick[model.Level](w, "", "", "", "", "", "node", "rack", "block", "zone", "nvlink", "numa"), Spread: w.IntN(6) == 0}
	b := &Request{Within: a.Within, Spread: a.Spread}
	var shapes []model.Shape
	for range pick(w, 1, 1, 1, 2) {
		shape, count := w.shape(), pick(w, 1, 1, 1, 2, 3, 6)
		shapes = append(shapes, slices.Repeat([]model.Shape{shape}, count)...)
		for f, r := range map[fixture]*Request{live: a, plain: b} {
			r.Parts = append(r.Parts, f.request(shape, count, r.Within).Parts...)
			f.Observe(r.Parts[len(r.Parts)-1].Shape, count)
		}
	}
	if len(allocs) > 0 && w.IntN(8) == 0 {
		i := w.IntN(len(allocs))
		a.Beside, b.Beside = allocs[i:i+1], plainAllocs[i:i+1]
	}
	got, want := live.Place(a, view), plain.Place(b, view)
	if !reflect.DeepEqual(placements(got), placements(want)) {
		t.Fatalf("%+v within %q: placed at %q, but the reference has %q", shapes, a.Within, where(got), where(want))
	}
	if live.Fits(a, view) != (got != nil) || got != nil && len(got) != len(shapes) {
		t.Fatalf("%+v within %q: Fits disagrees with %q", shapes, a.Within, where(got))
	}
	if live.FreeGPU() != plain.FreeGPU() || !reflect.DeepEqual(live.reg.List(live.Capacity().Demand()), plain.reg.List(plain.Capacity().Demand())) {
		t.Fatal("the totals have drifted")
	}
	if x, y := live.Possible(a), plain.Possible(b); !reflect.DeepEqual(x, y) {
		t.Fatalf("Possible says %v, but the reference %v", x, y)
	}
	if got == nil {
		if x, y := live.Explain(a, view), plain.Explain(b, view); !reflect.DeepEqual(x, y) {
			t.Fatalf("Explain says %v, but the reference %v", x, y)
		}
		return allocs
	}
	w.checkRequest(t, live, a, got, view)
	for i, alloc := range got {
		w.facts = append(w.facts, fact{alloc.Placement(), shapes[i], pick(w, running, running, running, Claimed, Held)})
		live.Book(alloc, w.facts[len(w.facts)-1].books)
	}
	return append(allocs, got...)
}

// checkRequest checks an answer against the facts, by plain sums.
func (w *world) checkRequest(t *testing.T, live fixture, r *Request, got []*Alloc, view Books) {
	for _, a := range got {
		if !a.Node.spec.Down && !a.Node.spec.Cordoned && len(a.rules) == 0 && !live.Admits(a, view) {
			t.Fatalf("%s is not admitted", where(got))
		}
		first, _ := slices.Concat(r.Beside, got)[0].Node.Domain(r.Within)
		if name, has := a.Node.Domain(r.Within); r.Within != "" && (!has || name != first) {
			t.Fatalf("%s is not within one %s", where(got), r.Within)
		}
		for _, side := range []Books{view & Present, view &^ Present} {
			beside := placements(got)
			for _, f := range w.facts {
				if f.books&side != 0 {
					beside = append(beside, f.at)
				}
			}
			if problem := overbooked(a.Node.Spec(), a.Placement(), beside); problem != "" {
				t.Fatalf("%s: %s", where(got), problem)
			}
		}
	}
}

// overbooked names something that a placement uses, and of which all together use too much.
func overbooked(n *model.Node, mine model.Placement, all []model.Placement) string {
	if n.Down || n.Cordoned {
		return "the node takes no work"
	}
	used, share, memory := resource.List{}, map[int]resource.Amount{}, map[int]resource.Amount{}
	for _, p := range all {
		if p.Node != n.Name {
			continue
		}
		for name, a := range p.Resources {
			used[name] += a
		}
		for _, card := range p.GPUs {
			if p.MIG != nil && mine.MIG != nil {
				if *p.MIG == *mine.MIG {
					share[card] += resource.Whole
				}
				continue
			}
			share[card] += p.Resources[resource.GPU] / resource.Amount(len(p.GPUs))
			if len(p.GPUs) == 1 {
				memory[card] += p.Resources[resource.GPUMemory]
			}
		}
	}
	for name := range mine.Resources {
		if most, counted := n.Capacity[name]; (counted || name == "rdma") && used[name] > most {
			return string(name)
		}
	}
	for _, i := range mine.GPUs {
		if card := n.Cards[i]; card.Out != "" || share[i] > resource.Whole || card.Memory > 0 && memory[i] > card.Memory {
			return fmt.Sprint("card ", i)
		}
	}
	return ""
}

// Fits must agree with trying every card of every node for every worker.
func TestFitsIsExactOnSmallCases(t *testing.T) {
	for seed := range uint64(1500) {
		w := &world{Rand: rand.New(rand.NewPCG(seed, 2))}
		f, r := cluster(t), &Request{}
		for i := range 1 + w.IntN(3) {
			n := machine(fmt.Sprint("n-", i), "A100", fmt.Sprintf("gpu=%d gpuMemory=80Gi cpu=%d", w.IntN(3), 2+w.IntN(8)))
			w.nodes = append(w.nodes, n)
			f.SetNode(n)
		}
		var workers []resource.List
		for range 1 + w.IntN(3) {
			shape := needs(pick(w, "", "gpu=1 gpuMemory=80Gi", "gpu=0.3 gpuMemory=50Gi", "gpu=0.4 gpuMemory=10Gi", "gpu=0.6 gpuMemory=30Gi") + fmt.Sprint(" cpu=", 1+w.IntN(4)))
			count := 1 + w.IntN(2)
			r.Parts, workers = append(r.Parts, f.request(shape, count, "").Parts...), append(workers, slices.Repeat([]resource.List{shape.Resources}, count)...)
		}
		if got, want := f.start(r) != nil, w.anyWay(workers, nil); got != want {
			t.Fatalf("seed %d: %v on %+v: Fits says %t", seed, workers, w.nodes, got)
		}
	}
}

func (w *world) anyWay(workers []resource.List, placed []model.Placement) bool {
	if len(workers) == 0 {
		return true
	}
	for _, n := range w.nodes {
		ways := [][]int{nil}
		if workers[0][resource.GPU] > 0 {
			ways = [][]int{{0}, {1}}[:len(n.Cards)]
		}
		for _, cards := range ways {
			p := model.Placement{Node: n.Name, GPUs: cards, Resources: workers[0]}
			if with := append(slices.Clip(placed), p); overbooked(&n, p, with) == "" && w.anyWay(workers[1:], with) {
				return true
			}
		}
	}
	return false
}
