// Traces turns public cluster traces into scenarios, replays them, and prints each figure beside its target.
//
//	go run ./bench/traces DIR [venus] [venus-compressed] [philly]
//	go run ./bench/traces -variant turns DIR venus
//	go run ./bench/traces -write OUT DIR venus && allot sim OUT/venus.yaml --baseline static
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"allot.dev/allot/bench/internal/measure"
	"allot.dev/allot/internal/model"
)

// benchmark is one trace and its targets. Waits are in seconds.
type benchmark struct {
	name string
	// read cuts the times of submission to a multiple of grain.
	read func(dir string, grain model.Duration) (*trace, error)
	// baseline is the mean wait that other simulators give for each queue alone in strict FIFO.
	baseline                       float64
	meanWait, largeWait, turnsWait float64
	// destroyedPercent and replayTime are 0 where there is no target.
	destroyedPercent float64
	replayTime       time.Duration
	// jobByJob says that the trace has each job's wait in the baseline.
	jobByJob bool
}

var benchmarks = []benchmark{
	{
		name: "venus", read: venusAt(1), baseline: 53_951, jobByJob: true,
		meanWait: 150, largeWait: 100, turnsWait: 80, destroyedPercent: 1, replayTime: time.Second,
	},
	{
		name: "venus-compressed", read: venusAt(0.8), baseline: 223_517,
		meanWait: 16_500, largeWait: 50_000, turnsWait: 6_000,
	},
	{
		name: "philly", read: func(dir string, _ model.Duration) (*trace, error) { return readPhilly(dir) }, baseline: 352_410,
		meanWait: 3_000, largeWait: 9_500, turnsWait: 2_600, destroyedPercent: 2.3, replayTime: 5 * time.Second,
	},
}

func venusAt(pace float64) func(string, model.Duration) (*trace, error) {
	return func(dir string, grain model.Duration) (*trace, error) { return readVenus(dir, pace, grain) }
}

type settings struct {
	write, policy string
	// variants is empty for all of them.
	variants          []variant
	queues, fractions bool
	late              uint
	limit             time.Duration
}

func (s *settings) addVariants(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(variants, variant(name)) {
			return fmt.Errorf("%q is not one of %v", name, variants)
		}
		s.variants = append(s.variants, variant(name))
	}
	return nil
}

func main() {
	var s settings
	flag.StringVar(&s.write, "write", "", "write each scenario to NAME.yaml in this `folder`, and replay nothing")
	flag.StringVar(&s.policy, "policy", "", "`YAML` to lay over the default policy, such as 'rebalance: true, minRuntime: 10m'")
	flag.BoolVar(&s.queues, "queues", false, "also print each queue's figures")
	flag.BoolVar(&s.fractions, "fractions", false, "keep the fractions of a second in the compressed trace's times")
	flag.Func("variant", "replay only this `list` of alone, default, turns and unsaved; the comparison of queues needs alone", s.addVariants)
	flag.UintVar(&s.late, "late", 0, "name this `number` of the jobs that started late with room in their guarantee, the latest first")
	flag.DurationVar(&s.limit, "limit", 10*time.Minute, "give up on a replay after this long")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: traces [flags] DIR [venus] [venus-compressed] [philly]\nDIR holds helios-venus/ and philly/; docs/benchmarks.md says where they come from.")
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen := slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool {
		return flag.NArg() > 1 && !slices.Contains(flag.Args()[1:], b.name)
	})
	if flag.NArg() == 0 || len(chosen) < flag.NArg()-1 {
		flag.Usage()
		os.Exit(2)
	}
	err := measure.Profiled(*profile, func() error {
		for _, b := range chosen {
			if err := b.run(flag.Arg(0), s); err != nil {
				return fmt.Errorf("%s: %w", b.name, err)
			}
		}
		return nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "traces:", err)
		os.Exit(1)
	}
}

func (b benchmark) run(dir string, s settings) error {
	// The fractions that compression leaves move mean waits by a tenth. The targets were set without them.
	grain := model.Second
	if s.fractions {
		grain = model.Millisecond
	}
	t, err := b.read(dir, grain)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %d jobs of %d tenants on %d GPUs\n", b.name, len(t.jobs), len(t.tenants), t.nodes()*gpusPerNode)
	if s.write == "" {
		return b.replayTo(os.Stdout, t, s)
	}
	if err := os.MkdirAll(s.write, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.write, b.name+".yaml"), t.scenario(), 0o644)
}
