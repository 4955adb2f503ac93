package placement

import (
	"fmt"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const running = Present | Staying

// list reads "gpu=2 cpu=8".
func list(text string) resource.List {
	l := resource.List{}
	for entry := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(entry, "=")
		a, err := resource.Parse(resource.Name(name), value)
		if err != nil {
			panic(err)
		}
		l[resource.Name(name)] = a
	}
	return l
}

// machine makes a node from a list, in which gpuMemory is that of each card, and pairs of label and value.
func machine(name, cardModel, resources string, labels ...string) model.Node {
	n := model.Node{Name: model.NodeName(name), Capacity: list(resources), Labels: map[string]string{}}
	for range n.Capacity[resource.GPU] / resource.Whole {
		n.Cards = append(n.Cards, model.Card{Model: cardModel, Memory: n.Capacity[resource.GPUMemory]})
	}
	delete(n.Capacity, resource.GPU)
	delete(n.Capacity, resource.GPUMemory)
	for i := 0; i < len(labels); i += 2 {
		n.Labels[labels[i]] = labels[i+1]
	}
	return n
}

func needs(resources string, models ...string) model.Shape {
	return model.Shape{Resources: list(resources), Models: models}
}

type fixture struct {
	*Cluster
	t testing.TB
}

func cluster(t testing.TB, nodes ...model.Node) fixture {
	c := New(resource.NewRegistry())
	for _, n := range nodes {
		c.SetNode(n)
	}
	return fixture{c, t}
}

func (f fixture) request(spec model.Shape, count int, within model.Level) *Request {
	f.t.Helper()
	s, reason := f.Shape(spec, within)
	if reason != nil {
		f.t.Fatal(reason)
	}
	return &Request{Parts: []Part{{s, count}}, Within: within}
}

// start places and books a request, and returns nil if it does not fit.
func (f fixture) start(r *Request) []*Alloc {
	f.t.Helper()
	for _, p := range r.Parts {
		f.Observe(p.Shape, p.Count)
	}
	fits, allocs := f.Fits(r, running), f.Place(r, running)
	if fits != (allocs != nil) {
		f.t.Fatalf("Fits says %t, but Place gives %s", fits, where(allocs))
	}
	for _, a := range allocs {
		f.Book(a, running)
	}
	return allocs
}

// expect starts a request, and checks where it went.
func (f fixture) expect(r *Request, want string) []*Alloc {
	f.t.Helper()
	allocs := f.start(r)
	if got := where(allocs); got != want {
		f.t.Fatalf("placed at %q, want %q", got, want)
	}
	return allocs
}

func (f fixture) one(resources, want string) []*Alloc {
	f.t.Helper()
	return f.expect(f.request(needs(resources), 1, ""), want)
}

// occupy books an occupant on the given cards, or on any.
func (f fixture) occupy(node, resources string, cards ...int) *Alloc {
	a := f.Load(model.Placement{Node: model.NodeName(node), GPUs: cards, Resources: list(resources)}, nil, nil)
	f.Book(a, running)
	return a
}

// where writes allocs as "a[0 1] b[3]1g.10gb@6".
func where(allocs []*Alloc) string {
	var parts []string
	for _, a := range allocs {
		p := a.Placement()
		text := string(p.Node)
		if len(p.GPUs) > 0 {
			text += fmt.Sprint(p.GPUs)
		}
		if p.MIG != nil {
			text += fmt.Sprintf("%s@%d", p.MIG.Profile, p.MIG.Start)
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, " ")
}
