package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"text/tabwriter"

	"allot.dev/allot/bench/internal/table"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/placement"
	"allot.dev/allot/internal/resource"
)

const (
	gpusPerHost = 8
	arrivals    = 20_000
	// loadPercent is how full the cluster is kept.
	loadPercent = 85
	running     = placement.Present | placement.Staying
)

var gangSizes = []int{2, 4, 8, 16, 32, 64}

func readHosts(path string) (hosts []model.Node, err error) {
	err = table.Read(path, func(r *table.Row) {
		hosts = append(hosts, model.Node{Name: model.NodeName(r.Text("ip")), Cards: make([]model.Card, gpusPerHost),
			Labels: map[string]string{"rack": r.Text("ASW"), "block": r.Text("PSW")}})
	})
	return hosts, err
}

// rackOf returns a host's block and rack, since racks of different blocks share names.
func rackOf(n *model.Node) [2]string { return [2]string{n.Labels["block"], n.Labels["rack"]} }

// spans sums figures over the gangs of one size.
type spans struct {
	gangs, racks, blocks, leastBlocks int
	// least is the fewest racks that the idle hosts of the moment allowed, and leastNear the fewest in one block, if one would do.
	least, leastNear int
}

// fewest returns how many of some bins it takes to hold count, or zero if all would not.
func fewest(bins []int, count int) int {
	slices.SortFunc(bins, func(a, b int) int { return b - a })
	for i, bin := range bins {
		if count -= bin; count <= 0 {
			return i + 1
		}
	}
	return 0
}

func (s *spans) add(allocs []*placement.Alloc, idle map[[2]string]int) {
	racks, blocks := map[[2]string]bool{}, map[string]bool{}
	for _, a := range allocs {
		rack := rackOf(a.Node.Spec())
		racks[rack], blocks[rack[0]] = true, true
	}
	byBlock, blockSums := map[string][]int{}, map[string]int{}
	for rack, hosts := range idle {
		byBlock[rack[0]] = append(byBlock[rack[0]], hosts)
		blockSums[rack[0]] += hosts
	}
	least, near := fewest(slices.Collect(maps.Values(idle)), len(allocs)), 0
	for _, bins := range byBlock {
		if count := fewest(bins, len(allocs)); count > 0 && (near == 0 || count < near) {
			near = count
		}
	}
	s.gangs, s.racks, s.blocks = s.gangs+1, s.racks+len(racks), s.blocks+len(blocks)
	s.least, s.leastNear = s.least+least, s.leastNear+max(least, near)
	s.leastBlocks += fewest(slices.Collect(maps.Values(blockSums)), len(allocs))
}

// churn starts random jobs, and ends random ones to keep the load. Half the jobs fit one host; the
// rest are gangs of whole hosts, each size half as common as the one before.
func churn(hosts []model.Node, levels []model.Level) map[int]*spans {
	c, random := placement.New(resource.NewRegistry()), rand.New(rand.NewPCG(1, 0))
	c.Configure(model.Policy{Topology: levels})
	idle, workers := map[[2]string]int{}, map[*placement.Node]int{}
	for _, host := range hosts {
		idle[rackOf(c.SetNode(host).Spec())]++
	}
	book := func(job []*placement.Alloc, books placement.Books, change int) {
		for _, a := range job {
			c.Book(a, books)
			if workers[a.Node] += change; workers[a.Node] == max(0, change) {
				idle[rackOf(a.Node.Spec())] -= change
			}
		}
	}
	bySize := map[int]*spans{}
	var jobs [][]*placement.Alloc
	for range arrivals {
		gpus, count := 1<<random.IntN(4), 1
		for i := 0; i < len(gangSizes) && random.IntN(2) == 0; i++ {
			gpus, count = gpusPerHost, gangSizes[i]
		}
		shape, _ := c.Shape(model.Shape{Resources: resource.List{resource.GPU: resource.Amount(gpus) * resource.Whole}}, "")
		c.Observe(shape, count)
		for len(jobs) > 0 && int(c.FreeGPU()/resource.Whole)-gpus*count < len(hosts)*gpusPerHost*(100-loadPercent)/100 {
			i := random.IntN(len(jobs))
			book(jobs[i], 0, -1)
			jobs = slices.Delete(jobs, i, i+1)
		}
		job := c.Place(&placement.Request{Parts: []placement.Part{{Shape: shape, Count: count}}}, running)
		if len(job) > 1 {
			if bySize[count] == nil {
				bySize[count] = &spans{}
			}
			bySize[count].add(job, idle)
		}
		book(job, running, 1)
		jobs = append(jobs, job)
	}
	return bySize
}

func reportRacks(out io.Writer, path string) error {
	hosts, err := readHosts(path)
	if err != nil {
		return err
	}
	aware, blind := churn(hosts, []model.Level{"rack", "block"}), churn(hosts, nil)
	fmt.Fprintf(out, "lingjun: mean racks and blocks spanned per gang, on %d hosts kept %d%% full\n", len(hosts), loadPercent)
	rows := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(rows, "  hosts\tgangs\tracks\tleast in one block\tleast possible\twithout levels\tblocks\tleast possible")
	for _, size := range gangSizes {
		if s, b := aware[size], blind[size]; s != nil && b != nil {
			mean := func(sum int) float64 { return float64(sum) / float64(s.gangs) }
			fmt.Fprintf(rows, "  %d\t%d\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\n", size, s.gangs,
				mean(s.racks), mean(s.leastNear), mean(s.least), float64(b.racks)/float64(b.gangs), mean(s.blocks), mean(s.leastBlocks))
		}
	}
	fmt.Fprintln(rows)
	return rows.Flush()
}
