package placement

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
)

// Each row ends with the card's NUMA zone.
const (
	cubeMesh = `X NV1 NV1 NV2 NV2 SYS SYS SYS 0
		NV1 X NV2 NV1 SYS NV2 SYS SYS 0
		NV1 NV2 X NV2 SYS SYS NV1 SYS 0
		NV2 NV1 NV2 X SYS SYS SYS NV1 0
		NV2 SYS SYS SYS X NV1 NV1 NV2 1
		SYS NV2 SYS SYS NV1 X NV2 NV1 1
		SYS SYS NV1 SYS NV1 NV2 X NV2 1
		SYS SYS SYS NV1 NV2 NV1 NV2 X 1`
	bridgedPairs = `X PIX NV4 PXB SYS SYS 0
		PIX X PXB NV4 SYS SYS 0
		NV4 PXB X PIX SYS SYS 0
		PXB NV4 PIX X SYS SYS 0
		SYS SYS SYS SYS X PHB 1
		SYS SYS SYS SYS PHB X 1`
	pcieOnly = `X SYS SYS SYS SYS 1
		SYS X PHB NODE NODE 0
		SYS PHB X NODE NODE 0
		SYS NODE NODE X PHB 0
		SYS NODE NODE PHB X 0`
)

func wireAs(n *model.Node, matrix string) {
	n.NUMAZones = 2
	for i, line := range strings.Split(matrix, "\n") {
		words := strings.Fields(line)
		n.Cards[i].NUMA, _ = strconv.Atoi(words[len(words)-1])
		n.Links = append(n.Links, nil)
		for _, word := range words[:len(words)-1] {
			n.Links[i] = append(n.Links[i], model.Link(word))
		}
	}
}

func wired(matrix, resources string) model.Node {
	n := machine("n", "V100", fmt.Sprintf("gpu=%d %s", strings.Count(matrix, "\n")+1, resources))
	wireAs(&n, matrix)
	return n
}

// linkGrade is the documented order: pairs on NVLink, their lanes, PCIe nearness, pairs in one zone.
func linkGrade(n *model.Node, cards []int) []int {
	grade := make([]int, 4)
	for i, a := range cards {
		for _, b := range cards[:i] {
			if lanes, isNVLink := strings.CutPrefix(string(n.Links[a][b]), "NV"); isNVLink {
				count, _ := strconv.Atoi(lanes)
				grade[0], grade[1] = grade[0]+1, grade[1]+count
			}
			grade[2] += map[model.Link]int{"PIX": 4, "PXB": 3, "PHB": 2, "NODE": 1}[n.Links[a][b]]
			if n.Cards[a].NUMA == n.Cards[b].NUMA {
				grade[3]++
			}
		}
	}
	return grade
}

func members(set uint) (cards []int) {
	for ; set != 0; set &= set - 1 {
		cards = append(cards, bits.TrailingZeros(set))
	}
	return cards
}

func TestLinkChoiceEqualsBruteForce(t *testing.T) {
	for _, matrix := range []string{cubeMesh, bridgedPairs, pcieOnly} {
		n := wired(matrix, "")
		f, all := cluster(t, n), uint(1)<<len(n.Cards)-1
		for busy := range all {
			var occupant *Alloc
			if busy != 0 {
				occupant = f.occupy("n", "", members(busy)...)
			}
			for count := 1; count <= bits.OnesCount(all&^busy); count++ {
				var best []int
				for set := range all + 1 {
					if grade := linkGrade(&n, members(set)); set&busy == 0 && bits.OnesCount(set) == count && slices.Compare(grade, best) > 0 {
						best = grade
					}
				}
				got := f.Place(f.request(needs(fmt.Sprint("gpu=", count)), 1, ""), running)[0].Placement().GPUs
				if grade := linkGrade(&n, got); !slices.Equal(grade, best) || len(got) != count {
					t.Fatalf("with %v busy, chose %v of grade %v; the best is %v", members(busy), got, grade, best)
				}
			}
			if occupant != nil {
				f.Book(occupant, 0)
			}
		}
	}
}

func TestOneCardBreaksNoPair(t *testing.T) {
	f := cluster(t, wired(pcieOnly, ""))
	f.one("gpu=1", "n[0]")
	f.one("gpu=1", "n[1]")
	f.one("gpu=1", "n[2]")
	f.one("gpu=2", "n[3 4]")
}

func TestManyCardsAreChosenByIsland(t *testing.T) {
	n := machine("n", "", "gpu=32")
	for i := range n.Cards {
		n.Links = append(n.Links, slices.Repeat([]model.Link{"SYS"}, 32))
		for j := i % 4; j < 32; j += 4 {
			n.Links[i][j] = "NV18"
		}
	}
	cluster(t, n).one("gpu=8", "n[0 4 8 12 16 20 24 28]")
}

func TestWithinNVLink(t *testing.T) {
	f := cluster(t, wired(bridgedPairs, ""))
	pair := f.request(needs("gpu=2"), 1, "nvlink")
	f.occupy("n", "gpu=1", 0)
	f.expect(f.request(needs("gpu=1"), 3, "nvlink"), "")
	f.expect(pair, "n[1 3]")
	f.expect(pair, "")
	f.one("gpu=2", "n[4 5]")

	f = cluster(t, wired(cubeMesh, ""))
	f.occupy("n", "gpu=6", 1, 2, 3, 4, 6, 7)
	f.expect(f.request(needs("gpu=2"), 1, "nvlink"), "") // 0 and 5 meet only through busy cards.
}

func TestCPUsComeFromTheZoneOfTheCards(t *testing.T) {
	f := cluster(t, wired(cubeMesh, "cpu=40"))
	zone := func(allocs []*Alloc) int { return model.Value(allocs[0].Placement().NUMA, -1) }
	if got := zone(f.one("gpu=1 cpu=16", "n[0]")); got != 0 {
		t.Errorf("zone %d, want 0", got)
	}
	if got := zone(f.one("gpu=2 cpu=12", "n[4 7]")); got != 1 {
		t.Errorf("zone %d, want 1, which has the CPUs", got)
	}
	f.expect(f.request(needs("gpu=1 cpu=10"), 1, "numa"), "")
	if got := zone(f.start(f.request(needs("gpu=1 cpu=10"), 1, ""))); got != -1 {
		t.Errorf("zone %d, but neither has 10 CPUs left", got)
	}
}

func TestAGangWithinNUMAGrowsInItsZone(t *testing.T) {
	f := cluster(t, wired(pcieOnly, "cpu=32"))
	r := f.request(needs("gpu=1 cpu=2"), 3, "numa")
	r.Beside = f.expect(r, "n[3] n[1] n[2]")
	r.Parts[0].Count = 1
	f.expect(r, "n[4]")
	f.expect(r, "")
}

func TestComputeAndMemoryAreSeparateBooks(t *testing.T) {
	f := cluster(t, machine("n", "A100", "gpu=1 gpuMemory=80Gi"))
	for _, step := range []struct{ asked, charged string }{
		{"gpu=0.25", "gpu=0.25,gpu/A100=0.25,gpuMemory=20Gi"},
		{"gpuMemory=10Gi", "gpu=0.125,gpu/A100=0.125,gpuMemory=10Gi"},
		{"gpu=0.1 gpuMemory=48Gi", "gpu=0.6,gpu/A100=0.6,gpuMemory=48Gi"},
	} {
		if got := f.reg.List(f.one(step.asked, "n[0]")[0].Charge()).String(); got != step.charged {
			t.Errorf("%s is charged %s, want %s", step.asked, got, step.charged)
		}
	}
	f.one("gpu=0.1", "")
	f.one("gpu=0.526 gpuMemory=1Gi", "")
	f.one("gpu=0.525 gpuMemory=2Gi", "n[0]")
}

func TestMemoryBesideWholeCardsIsTheirTotal(t *testing.T) {
	n := machine("n", "A100", "gpu=6 gpuMemory=80Gi")
	n.Cards[0].ReservedMemory, n.Cards[1].Out = 1<<30, model.CardExcluded
	f := cluster(t, n)
	f.one("gpu=4 gpuMemory=321Gi", "")
	f.one("gpu=4 gpuMemory=320Gi", "n[2 3 4 5]")
	f.one("gpu=1 gpuMemory=79Gi", "n[0]")
	f.one("gpu=1", "")
}

func TestCardsThatNoBookUsesComeFirst(t *testing.T) {
	f := cluster(t, machine("n", "", "gpu=3"))
	f.Book(f.occupy("n", "gpu=1", 0), Present)
	f.Book(f.occupy("n", "gpu=1", 1), Held)
	for asked, want := range map[string]string{"gpu=1": "n[2]", "gpu=0.5": "n[2]", "gpu=2": "n[0 2]"} {
		if got := where(f.Place(f.request(needs(asked), 1, ""), Staying)); got != want {
			t.Errorf("%s went to %s, want %s", asked, got, want)
		}
	}
}
