package placement

import (
	"fmt"
	"testing"

	"allot.dev/allot/internal/model"
)

func mixed(t *testing.T) fixture {
	big, small := machine("big", "NVIDIA A100-SXM4-80GB", "gpu=8 gpuMemory=80Gi cpu=64 memory=512Gi", "rack", "r1"), wired(pcieOnly, "gpuMemory=16Gi cpu=96")
	big.StorageClass, big.Down = "fast", true
	return cluster(t, big, small)
}

func TestPossibleSaysWhatExists(t *testing.T) {
	for _, c := range []struct {
		shape   model.Shape
		workers int
		within  model.Level
		want    string
	}{
		{needs("gpu=8", "a100"), 1, "rack", ""},
		{needs("gpu=12"), 1, "", "each worker asks for 12 GPUs, but the largest node has 8; try --workers 2 --gpu 6"},
		{needs("gpu=6", "V100"), 2, "", "each worker asks for 6 GPUs, but the largest node that otherwise suits it has 5; try --workers 4 --gpu 3"},
		{needs("gpu=8 cpu=80"), 1, "", "each worker asks for 80 CPUs, but the largest node that otherwise suits it has 64; ask for at most 64"},
		{needs("rdma=1"), 1, "", "each worker asks for 1 rdma, but no node has any; check the name, or declare it on the nodes that have it"},
		{needs("gpu=1", "A10"), 1, "", `no GPU is of model "A10"; the models are "NVIDIA A100-SXM4-80GB", "V100"`},
		{needs("gpuMemory=100Gi"), 1, "", "each worker asks for 100Gi of GPU memory on one card, but the largest has 80Gi; ask for at most --gpu-memory 80Gi, or for --gpu 2"},
		{model.Shape{MIG: "1g.10gb"}, 1, "", `no GPU offers the MIG profile "1g.10gb"; none is in MIG mode, so ask for a part of a card with --gpu-memory`},
		{model.Shape{StorageClass: "slow"}, 1, "", `no node has storage of class "slow"; the classes are "fast"`},
		{model.Shape{Selector: map[string]string{"rack": "r9"}}, 1, "", `no node has the label "rack=r9"; the values of that label are "r1"`},
		{model.Shape{NodeSet: "unknown"}, 1, "", "none of the 2 nodes is allowed by its node selector, affinity and tolerations; relax them, or add such a node"},
		{needs("gpu=4"), 4, "", "it asks for 4 workers of 4 GPUs, but the whole cluster has room for 3; try --workers 3"},
		{needs("gpu=4"), 3, "node", "it asks for 3 workers of 4 GPUs within one node, but the largest has room for 2; try --workers 2, or leave out --within"},
		{needs("gpu=1"), 1, "row", `it must stay within one "row", but no node has that label; within can be "node", "numa", "nvlink", "rack"`},
		{needs("gpu=2"), 1, "nvlink", "each worker asks for 2 GPUs within one NVLink island, but the largest has 1 GPU; ask for less, or leave out --within"},
		{needs("gpu=1 cpu=50", "V100"), 1, "numa", "each worker asks for 1 V100 GPU and 50 CPUs within one NUMA zone, but the largest has 48 CPUs; ask for less, or leave out --within"},
	} {
		f, got := mixed(t), ""
		if reason := f.Possible(f.request(c.shape, c.workers, c.within)); reason != nil && reason.Permanent {
			got = reason.Error()
		}
		if got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestAnUnknownProfileListsTheKnown(t *testing.T) {
	f := cluster(t, sliceable("A30", "gpu=1"))
	want := `no GPU offers the MIG profile "1g.10gb"; the profiles are "1g.6gb", "2g.12gb", "4g.24gb"`
	if got := f.Possible(f.request(model.Shape{MIG: "1g.10gb"}, 1, "")); got == nil || got.Error() != want {
		t.Errorf("got %v", got)
	}
}

func TestNonsenseIsRefused(t *testing.T) {
	for want, shape := range map[string]model.Shape{
		"each worker asks for 1.5 GPUs, but a worker takes whole cards or a part of one; try --gpu 1 or --gpu 2":                          needs("gpu=1.5"),
		`"gpu/A100" is a name for quotas, which a worker cannot ask for; ask for gpu, with gpuModel "A100"`:                               needs("gpu/A100=1"),
		"each worker asks for 2 GPUs and a MIG profile, but a worker takes one slice; leave out --gpu, and use --workers for more slices": {Resources: list("gpu=2"), MIG: "1g.10gb"},
	} {
		if _, got := cluster(t).Shape(shape, ""); got == nil || got.Error() != want {
			t.Errorf("\n got %v\nwant %s", got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	f := mixed(t)
	f.SetNode(machine("plain", "", "cpu=8"))
	f.SetNode(machine("busy", "V100", "gpu=4 cpu=8"))
	f.occupy("busy", "cpu=7")
	f.occupy("n", "gpu=3")
	for _, c := range []struct {
		shape   string
		workers int
		want    string
	}{
		{"gpu=5", 1, "it needs 5 GPUs, and the most free on a node that suits it is 2 GPUs (1 node: down; 1 node: no GPUs; 1 node: too few free GPUs; 1 node: too small in GPU) gpu=5 gpu=2"},
		{"gpu=3 cpu=2", 1, "it needs 3 GPUs and 2 CPUs, and the most free on a node that suits it is 1 CPU (1 node: down; 1 node: no GPUs; 1 node: too few free GPUs; 1 node: too little free CPU) cpu=2 cpu=1"},
		{"gpu=2", 4, "it needs 4 workers of 2 GPUs, and there is room for 3 (1 node: down; 1 node: no GPUs) gpu=8 gpu=6"},
	} {
		r := f.Explain(f.request(needs(c.shape), c.workers, ""), running)
		if got := fmt.Sprint(r.Message, " ", r.Needs, " ", r.Available); got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestUnlikeWorkersAreExplainedTogether(t *testing.T) {
	f := cluster(t, machine("n", "", "gpu=8"))
	f.occupy("n", "gpu=2")
	r := f.request(needs("gpu=3"), 1, "")
	r.Parts = append(r.Parts, f.request(needs("gpu=4"), 1, "").Parts...)
	want := "it needs 1 worker of 3 GPUs, with 1 worker of 4 GPUs; there is room for each group, but not for all together"
	if got := f.Explain(r, running); got.Message != want || got.Needs.String() != "gpu=7" {
		t.Errorf("got %+v", got)
	}
	r.Parts[0].Count = 2
	if got := f.Possible(r); got == nil || got.Needs.String() != "gpu=10" {
		t.Errorf("got %+v", got)
	}
}

func TestStranded(t *testing.T) {
	f := cluster(t, machine("n", "T4", "gpu=4 cpu=8"))
	f.occupy("n", "gpu=0.7 cpu=6")
	for want, shapes := range map[string][]model.Shape{
		"[]": {needs("gpu=8"), needs("gpu=0.3")},
		"[{what is left of the card is too small 0.3}]":                         {needs("gpu=4"), needs("gpu=1 cpu=2")},
		"[{too little free CPU 3} {what is left of the card is too small 0.3}]": {needs("gpu=1 cpu=4")},
		"[{too few free GPUs 3} {what is left of the card is too small 0.3}]":   {needs("gpu=4")},
		"[{no waiting job can use this hardware 3.3}]":                          {needs("gpu=1", "A100")},
	} {
		var waiting []*Shape
		for _, s := range shapes {
			waiting = append(waiting, f.request(s, 1, "").Parts[0].Shape)
		}
		if got := fmt.Sprint(f.Stranded(f.Node("n"), waiting)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
