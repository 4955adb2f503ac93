package main

import (
	"fmt"
	"math"
	"strings"

	"allot.dev/allot/internal/model"
)

const (
	gpusPerNode = 8
	rivalsDays  = 28
	tolerance   = 0.2
)

// tenPairs are written as for -pair.
var tenPairs = []string{
	"1 3,8,1,2 1,8,1,2",   // whole nodes, at unequal weights
	"1 1,8,1,24 1,8,1,1",  // long against short
	"2 1,8,2,5 4,1,1,2",   // a light gang against singles
	"2 4,8,2,5 1,1,1,2",   // a heavy one
	"1 1,8,1,1 1,1,1,12",  // short whole nodes against long singles
	"1 5,1,1,3 1,1,1,3",   // singles alone
	"4 1,8,4,12 1,2,1,1",  // the whole cluster against small jobs
	"4 2,8,3,6 1,8,2,3",   // gangs that cannot run together
	"2 1,4,1,48 3,2,1,.5", // two days against half an hour
	"8 1,8,4,8 2,4,1,4",   // a larger cluster
}

// rival is a queue that always has equal jobs waiting.
type rival struct {
	weight        float64
	gpus, workers int
	hours         float64
}

type pair struct {
	nodes  int
	rivals [2]rival
}

func parsePair(text string) (p pair, err error) {
	a, b := &p.rivals[0], &p.rivals[1]
	_, err = fmt.Sscanf(text, "%d %g,%d,%d,%g %g,%d,%d,%g", &p.nodes, &a.weight, &a.gpus, &a.workers, &a.hours, &b.weight, &b.gpus, &b.workers, &b.hours)
	if err != nil || min(p.nodes, a.gpus, a.workers, b.gpus, b.workers) < 1 || !(min(a.weight, a.hours, b.weight, b.hours) > 0) {
		return p, fmt.Errorf("%q is not a pair; write NODES and twice WEIGHT,GPUS,WORKERS,HOURS, all above 0, like %q", text, tenPairs[0])
	}
	return p, nil
}

// scenario gives each rival enough jobs to fill the cluster alone to the end.
func (p pair) scenario(checkpoint bool) []byte {
	text := fmt.Appendf(nil, "until: %dd\nnodes: [{name: n, count: %d, gpu: %d}]\nqueues: [{name: a, weight: %g}, {name: b, weight: %g}]\njobs:\n",
		rivalsDays, p.nodes, gpusPerNode, p.rivals[0].weight, p.rivals[1].weight)
	for i, r := range p.rivals {
		count := int(float64(p.nodes*gpusPerNode*rivalsDays*24)/(float64(r.gpus*r.workers)*r.hours)) + 2
		text = fmt.Appendf(text, "  - {name: %c, queue: %[1]c, count: %d, gpu: %d, workers: %d, runtime: %ds, checkpoint: %t, %s}\n",
			'a'+i, count, r.gpus, r.workers, int(r.hours*3600), checkpoint, everyJob)
	}
	return text
}

// againstWeight divides each rival's part of the GPU time that both held by its part of the weights.
func (p pair) againstWeight(a, b model.GPUTime) (ofA, ofB float64) {
	perWeight := float64(a+b) / (p.rivals[0].weight + p.rivals[1].weight)
	return float64(a) / p.rivals[0].weight / perWeight, float64(b) / p.rivals[1].weight / perWeight
}

func (b *bench) rivals() error {
	fmt.Fprintf(b.out, "rivals: GPU time over the weight's part, in %d days; NODES and twice WEIGHT,GPUS,WORKERS,HOURS\n", rivalsDays)
	for _, text := range b.pairs {
		p, err := parsePair(text)
		if err != nil {
			return err
		}
		for _, kind := range []string{"saved", "unsaved"} {
			_, result, err := b.play(strings.ReplaceAll("rivals "+text+" "+kind, " ", "-"), p.scenario(kind == "saved"))
			if err != nil {
				return err
			}
			ofA, ofB := p.againstWeight(result.Queues[0].Allocated, result.Queues[1].Allocated)
			b.row(fmt.Sprintf("%-22s %s", text, kind),
				fmt.Sprintf("%.2f and %.2f (%.0f%% allocated, %d evictions)", ofA, ofB, 100*result.Total.Allocation, result.Total.Evictions),
				fmt.Sprintf("1.0 ± %g", tolerance), max(math.Abs(ofA-1), math.Abs(ofB-1)) <= tolerance)
		}
	}
	return nil
}
