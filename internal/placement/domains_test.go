package placement

import (
	"fmt"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
)

// racked reads "a1:3 a2:2 b1:4": rack 1 of block a has three nodes, a1-0 to a1-2. Rack names repeat across blocks.
func racked(t *testing.T, racks, resources string) fixture {
	f := cluster(t)
	f.Configure(model.Policy{Topology: []model.Level{"rack", "block"}})
	for rack := range strings.FieldsSeq(racks) {
		for i := range int(rack[3] - '0') {
			f.SetNode(machine(fmt.Sprint(rack[:2], "-", i), "", resources, "block", rack[:1], "rack", rack[1:2], "row", rack[1:2]))
		}
	}
	return f
}

func nodesOf(allocs []*Alloc) string {
	var names []string
	for _, a := range allocs {
		names = append(names, string(a.Node.spec.Name))
	}
	return strings.Join(names, " ")
}

func (f fixture) expectNodes(r *Request, want string) []*Alloc {
	f.t.Helper()
	allocs := f.start(r)
	if got := nodesOf(allocs); got != want {
		f.t.Fatalf("placed on %q, want %q", got, want)
	}
	return allocs
}

func TestAGangTakesTheSmallestThenTheTightestDomain(t *testing.T) {
	for _, c := range []struct {
		gpus, workers int
		within        model.Level
		want          string
	}{
		{8, 1, "", "a3-0"},
		{4, 2, "", "a3-0 a3-0"},
		{8, 2, "", "a2-0 a2-1"},
		{8, 3, "block", "b2-0 b2-1 b2-2"},
		{8, 5, "", "a1-0 a1-1 a1-2 a1-3 a3-0"},
		{8, 5, "rack", ""},
		{8, 5, "row", "b2-0 b2-1 b2-2 a2-0 a2-1"},
		{8, 8, "", "b1-0 b1-1 b1-2 b1-3 b2-0 b2-1 b2-2 b3-0"},
		{8, 11, "block", ""},
		{8, 11, "", "b1-0 b1-1 b1-2 b1-3 b2-0 b2-1 b2-2 a1-0 a1-1 a1-2 a1-3"},
	} {
		t.Run(fmt.Sprint(c.workers, "x", c.gpus, c.within), func(t *testing.T) {
			f := racked(t, "a1:4 a2:2 a3:1 b1:4 b2:3 b3:2", "gpu=8")
			f.expectNodes(f.request(needs(fmt.Sprint("gpu=", c.gpus)), c.workers, c.within), c.want)
		})
	}
}

func TestRackNamesAreQualified(t *testing.T) {
	f := racked(t, "a1:1 b1:1", "gpu=1")
	if name, has := f.Node("b1-0").Domain("rack"); name != "b/1" || !has {
		t.Errorf("the rack is %q", name)
	}
	if _, has := f.Node("b1-0").Domain("spine"); has {
		t.Error("it has a spine")
	}
}

func TestAJobGrowsBesideItself(t *testing.T) {
	f := racked(t, "a1:2 a2:1 b1:1", "gpu=2")
	r := f.request(needs("gpu=1"), 1, "")
	r.Beside = []*Alloc{f.occupy("a1-1", "gpu=1")}
	f.occupy("b1-0", "gpu=1")
	for _, want := range []string{"a1-1", "a1-0", "a1-0", "a2-0"} {
		f.expectNodes(r, want)
	}
	r.Within = "rack"
	f.expectNodes(r, "")
}

func TestALauncherStaysWithItsWorkers(t *testing.T) {
	f := racked(t, "a1:2 a2:3", "gpu=8 cpu=10")
	r := f.request(needs("cpu=4"), 1, "")
	r.Parts = append(r.Parts, f.request(needs("gpu=8 cpu=8"), 2, "").Parts...)
	f.expectNodes(r, "a2-2 a2-0 a2-1")
}

func TestSpread(t *testing.T) {
	f := racked(t, "a1:2 a2:1 b1:1", "gpu=4")
	r := f.request(needs("gpu=1"), 5, "")
	r.Spread = true
	f.expectNodes(r, "a1-0 b1-0 a2-0 a1-1 a1-0")

	f = cluster(t, machine("a", "", "gpu=2"), machine("b", "", "gpu=2"))
	r = f.request(needs("gpu=0.5"), 1, "")
	r.Spread = true
	for _, want := range []string{"a[0]", "b[0]", "a[1]", "b[1]"} {
		f.expect(r, want)
	}
}

func ruled(kind model.RuleKind, marks bool) model.Shape {
	s, counter := needs("gpu=1"), model.Counter{Name: "app", Level: "block"}
	if s.Rules = []model.Rule{{Kind: kind, Counter: counter, MaxSkew: 1}}; marks {
		s.Marks = []model.Counter{counter}
	}
	return s
}

func TestAntiAffinity(t *testing.T) {
	f := racked(t, "a1:2 b1:2", "gpu=4")
	f.expectNodes(f.request(ruled(model.RuleAbsent, true), 3, ""), "")
	first := f.expectNodes(f.request(ruled(model.RuleAbsent, true), 2, ""), "a1-0 b1-0")
	f.expectNodes(f.request(ruled(model.RuleAbsent, false), 1, ""), "")
	f.Book(first[1], Present)
	if r := f.request(ruled(model.RuleAbsent, false), 1, ""); f.Fits(r, running) || !f.Fits(r, Staying) {
		t.Error("a worker that is leaving must count only where Present does")
	}
	f.SetNode(machine("bare", "", "gpu=1"))
	f.expectNodes(f.request(ruled(model.RuleAbsent, true), 1, ""), "bare")
}

func TestAffinityFindsADomainForTheWholeGang(t *testing.T) {
	f := racked(t, "a1:9 a2:9 b1:9 b2:9 b3:2", "gpu=1")
	f.expectNodes(f.request(ruled(model.RulePresent, false), 1, ""), "")
	if got := nodesOf(f.start(f.request(ruled(model.RulePresent, true), 19, ""))); strings.Count(got, "b") != 19 {
		t.Fatalf("placed on %q", got)
	}
	f.expectNodes(f.request(ruled(model.RulePresent, true), 2, ""), "")
}

func TestSpreadRule(t *testing.T) {
	f := racked(t, "a1:1 b1:1 c1:1", "gpu=4")
	f.occupy("c1-0", "gpu=3")
	shape := ruled(model.RuleSpread, true)
	f.expectNodes(f.request(shape, 6, ""), "")
	if got := f.start(f.request(shape, 5, "")); len(got) != 5 {
		t.Fatalf("placed on %q", nodesOf(got))
	}
	f.expectNodes(f.request(shape, 1, ""), "")

	f.SetNodeSet("ab", []model.NodeName{"a1-0", "b1-0"})
	shape = ruled(model.RuleSpread, true)
	shape.Rules[0].NodeSet, shape.Rules[0].MinDomains = "ab", 3
	f.expectNodes(f.request(shape, 1, ""), "")
	shape = ruled(model.RuleSpread, true)
	shape.Rules[0].NodeSet = "ab"
	f.expectNodes(f.request(shape, 1, ""), "a1-0")
}
