package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
)

// The table of `nvidia-smi mig -lgipp`, with each card's names for its rows.
var (
	migRows  = []string{"0123456:1", "0246:2", "024:2", "04:4", "0:4", "0:8"}
	migCards = []struct {
		model, memory, profiles string
		rows                    []string
	}{
		{"NVIDIA A100-SXM4-40GB", "40Gi", "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb", migRows},
		{"A100", "40Gi", "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb", migRows},
		{"NVIDIA A100 80GB PCIe", "80Gi", "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb", migRows},
		{"NVIDIA H100 80GB HBM3", "81559Mi", "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb", migRows},
		{"NVIDIA H200", "143771Mi", "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb", migRows},
		{"B200", "0", "1g.23gb 1g.45gb 2g.45gb 3g.90gb 4g.90gb 7g.180gb", migRows},
		{"NVIDIA A30", "24Gi", "1g.6gb 2g.12gb 4g.24gb", []string{"0123:1", "02:2", "0:4"}},
	}
)

func sliceable(cardModel, resources string) model.Node {
	n := machine("n", cardModel, resources)
	for i := range n.Cards {
		n.Cards[i].MIG = model.MIGDynamic
	}
	return n
}

// freeStarts returns the starts of a row that overlap nothing taken, and the slots of the one at zero.
func freeStarts(row string, taken int) (starts []int, mask int) {
	digits, size, _ := strings.Cut(row, ":")
	mask = 1<<(size[0]-'0') - 1
	for _, digit := range digits {
		if start := int(digit - '0'); mask<<start&taken == 0 {
			starts = append(starts, start)
		}
	}
	return starts, mask
}

func TestSlicesFollowThePlacementTable(t *testing.T) {
	for _, card := range migCards {
		profiles, random := strings.Fields(card.profiles), rand.New(rand.NewPCG(1, 1))
		largest := func(taken int) int {
			for i, row := range slices.Backward(card.rows) {
				if starts, _ := freeStarts(row, taken); len(starts) > 0 {
					return i
				}
			}
			return -1
		}
		f := cluster(t, sliceable(card.model, "gpu=1 gpuMemory="+card.memory))
		taken, held := 0, map[*Alloc]int{}
		var order []*Alloc
		for range 2000 {
			if i := random.IntN(6); i < len(order) && random.IntN(2) == 0 {
				f.Book(order[i], 0)
				taken &^= held[order[i]]
				order = slices.Delete(order, i, i+1)
			}
			i := random.IntN(len(profiles))
			starts, mask := freeStarts(card.rows[i], taken)
			got := f.start(f.request(model.Shape{MIG: profiles[i]}, 1, ""))
			if got == nil && len(starts) == 0 {
				continue
			}
			if got == nil || !slices.Contains(starts, got[0].Placement().MIG.Start) {
				t.Fatalf("%s with slots %08b taken: %s went to %q; the table allows %v", card.model, taken, profiles[i], where(got), starts)
			}
			chosen := mask << got[0].Placement().MIG.Start
			for _, start := range starts {
				if largest(taken|mask<<start) > largest(taken|chosen) {
					t.Fatalf("%s with slots %08b taken: %s, but start %d keeps a larger profile", card.model, taken, where(got), start)
				}
			}
			taken, held[got[0]], order = taken|chosen, chosen, append(order, got[0])
		}
	}
}

func TestMemoryAloneGetsTheSmallestSlice(t *testing.T) {
	f := cluster(t, sliceable("A100", "gpu=2 gpuMemory=80Gi"))
	f.one("gpuMemory=8Gi", "n[0]1g.10gb@6")
	f.one("gpuMemory=15Gi", "n[0]1g.20gb@4")
	got := f.one("gpu=0.5", "n[0]4g.40gb@0")[0]
	if charge := f.reg.List(got.Charge()).String(); charge != "gpu=0.571,gpu/A100=0.571,gpuMemory=40Gi" {
		t.Errorf("charged %s", charge)
	}
	f.one("gpu=1", "n[1]")
	f.one("gpuMemory=1Gi", "")
}

func TestFixedSlicesAreDevices(t *testing.T) {
	n := machine("n", "NVIDIA H200", "gpu=1 gpuMemory=143771Mi")
	n.Cards[0].MIG = model.MIGFixed
	for i, profile := range []string{"1c.3g.71gb", "2c.3g.71gb", "2g.35gb", "1g.18gb", "1g.18gb"} {
		n.Cards[0].Slices = append(n.Cards[0].Slices, model.Slice{Profile: profile, UUID: fmt.Sprint("MIG-", i)})
	}
	f := cluster(t, n)
	f.one("gpu=1", "")
	f.Book(f.Load(model.Placement{Node: "n", GPUs: []int{0}, MIG: &n.Cards[0].Slices[3]}, nil, nil), running)
	for _, want := range []string{"MIG-4", "MIG-0", "MIG-2", "MIG-1"} {
		if got := f.start(f.request(needs("gpuMemory=10Gi"), 1, ""))[0].Placement().MIG.UUID; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	f.one("gpuMemory=1Gi", "")
}

func TestOtherSizesOfAModelAreNotCut(t *testing.T) {
	if CanSlice(model.Card{Model: "NVIDIA H100 NVL", Memory: 95830 << 20}) || !CanSlice(model.Card{Model: "H100", Memory: 80e9}) {
		t.Error("only the 80 GB H100 has the profiles of the table")
	}
}

func TestLayOut(t *testing.T) {
	for _, c := range []struct{ model, profiles, want string }{
		{"H100", "3g.40gb 1g.10gb 2g.20gb 1g.10gb", "[{3g.40gb 4 } {1g.10gb 0 } {2g.20gb 2 } {1g.10gb 1 }]"},
		{"H100", "4g.40gb 4g.40gb", "do not fit on one card together"},
		{"A30", "1g.10gb", `the profiles are "1g.6gb", "2g.12gb", "4g.24gb"`},
		{"Future", "1g.9gb 1g.9gb", "[{1g.9gb 0 } {1g.9gb 1 }]"},
		{"Future", "half", "write one such as 1g.10gb"},
	} {
		if got := fmt.Sprint(LayOut(model.Card{Model: c.model}, strings.Fields(c.profiles))); !strings.Contains(got, c.want) {
			t.Errorf("%s on %s: got %s, want %s", c.profiles, c.model, got, c.want)
		}
	}
}
