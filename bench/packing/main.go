// Packing runs the protocol of Weng et al., "Beware of Fragmentation" (USENIX ATC '23) on Alibaba's openb
// trace, and prints the share of GPU that Allot allocates beside the published figures.
//
//	go run ./bench/packing DIR [LIST...]
//	go run ./bench/packing -write OUT DIR default && allot sim OUT/openb.yaml --jobs OUT/default.csv
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"allot.dev/allot/bench/internal/measure"
)

// The targets. Lists without one of their own may be at most allowance below FGD.
var targets = map[string]float64{"default": 95.5, "gpuspec33": 92.5}

const (
	allowance   = 0.1
	multiTarget = 90
	runTarget   = 5 * time.Second
)

func main() {
	seeds := flag.Uint64("seeds", 10, "runs of each pod list")
	out := flag.String("write", "", "write the cluster, and the first run of each list, to this `folder`, and run nothing")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: packing [flags] DIR [LIST...]\nDIR holds openb/; docs/benchmarks.md says where it comes from.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 || *seeds == 0 {
		flag.Usage()
		os.Exit(2)
	}
	b, err := load(filepath.Join(flag.Arg(0), "openb"), flag.Args()[1:])
	if err == nil && *out != "" {
		err = b.write(*out)
	} else if err == nil {
		err = measure.Profiled(*profile, func() error { return b.run(os.Stdout, *seeds) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "packing:", err)
		os.Exit(1)
	}
}

type benchmark struct {
	cluster
	lists     []string
	pods      map[string][]pod
	published map[[2]string]float64
}

func load(dir string, lists []string) (b benchmark, err error) {
	b = benchmark{lists: lists, pods: map[string][]pod{}}
	if b.cluster, err = readCluster(dir); err != nil {
		return b, err
	}
	if len(lists) == 0 {
		if b.lists, err = listNames(dir); err != nil {
			return b, err
		}
	}
	for _, list := range b.lists {
		if b.pods[list], err = readPods(dir, list); err != nil {
			return b, fmt.Errorf("pod list %s: %w", list, err)
		}
	}
	b.published, err = readPublished(dir)
	return b, err
}

func (b benchmark) write(dir string) error {
	err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "openb.yaml"), b.scenario, 0o644))
	for _, list := range b.lists {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, list+".csv"), jobList(arrivals(b.pods[list], b.gpus, 0)), 0o644))
	}
	return err
}

func (b benchmark) run(out io.Writer, seeds uint64) error {
	fmt.Fprintf(out, "openb: per cent of %d GPUs allocated when requests reach them, mean of %d seeds\n", b.gpus/1000, seeds)
	table := tabwriter.NewWriter(out, 15, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  pod list\tbest fit\tFGD\tAllot\ttarget\tmulti-GPU placed\tslowest run")
	var lead float64
	var compared int
	for _, list := range b.lists {
		var sum outcome
		var slowest measure.Span
		for seed := range seeds {
			elapsed := measure.Start()
			if err := b.play(arrivals(b.pods[list], b.gpus, seed), &sum); err != nil {
				return fmt.Errorf("pod list %s, seed %d: %w", list, seed, err)
			}
			took := elapsed()
			slowest = measure.Span{Wall: max(slowest.Wall, took.Wall), CPU: max(slowest.CPU, took.CPU)}
		}
		share := 100 * float64(sum.allocated) / float64(b.gpus) / float64(seeds)
		peers, verdict, multi := "-\t-", "-", "-"
		if fgd, published := b.published[[2]string{list, "FGD"}]; published {
			target, own := targets[list]
			if !own {
				target, lead, compared = fgd-allowance, lead+share-fgd, compared+1
			}
			peers = fmt.Sprintf("%.2f\t%.2f", b.published[[2]string{list, "BestFit"}], fgd)
			verdict = fmt.Sprintf("%.2f %s", target, measure.Verdict(share >= target))
		}
		if sum.multi > 0 {
			placed := 100 * float64(sum.multiStarted) / float64(sum.multi)
			multi = fmt.Sprintf("%.1f%% %s", placed, measure.Verdict(placed >= multiTarget))
		}
		fmt.Fprintf(table, "  %s\t%s\t%.2f\t%s\t%s\t%.2f s (CPU %.2f s) %s\n", list, peers, share, verdict, multi,
			slowest.Wall.Seconds(), slowest.CPU.Seconds(), measure.Verdict(slowest.Wall < runTarget))
	}
	if compared > 0 {
		fmt.Fprintf(table, "  mean lead over FGD on the %d lists with no target of their own: %+.2f %s\n", compared, lead/float64(compared), measure.Verdict(lead > 0))
	}
	fmt.Fprintln(table)
	return table.Flush()
}
