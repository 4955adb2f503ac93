// Command kube measures Allot, kube-scheduler and a binder that decides nothing, each on a fresh control plane
// on loopback. It exits 1 if a pod stays unbound or a node is overbooked. Linux only.
//
//	make build control-plane && go run ./bench/kube
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	allot                      string
	nodes, pods, trickle, runs int
	gangs                      []int
	contenders                 []contender
}

// A contender is what binds the pods.
type contender string

const (
	nullBinder    contender = "null"
	kubeScheduler contender = "kube-scheduler"
	allot         contender = "allot"
)

func main() {
	log.SetFlags(0)
	o, err := parse()
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = compare(ctx, o)
		stop()
	}
	if err != nil {
		log.Fatal("bench/kube: ", err)
	}
}

func parse() (o options, err error) {
	flag.StringVar(&o.allot, "allot-kube", "bin/allot-kube", "the `program` to measure")
	flag.IntVar(&o.nodes, "nodes", 1000, "nodes, each with 8 GPUs")
	flag.IntVar(&o.pods, "pods", 5000, "one-GPU pods that wait when the scheduler starts")
	flag.IntVar(&o.trickle, "trickle", 60, "pods or gangs then submitted one at a time, for the latency")
	flag.IntVar(&o.runs, "runs", 3, "runs of each, of which the median is shown")
	gangs := flag.String("gangs", "1,8", "`sizes` of gangs")
	only := flag.String("only", "null,kube-scheduler,allot", "`contenders`")
	flag.Parse()
	if flag.NArg() > 0 || min(o.nodes, o.pods, o.trickle, o.runs) < 1 {
		return o, errors.New("there are no arguments, and each count is at least 1")
	}
	for text := range strings.SplitSeq(*gangs, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 || o.pods%size != 0 || o.pods+(o.trickle+1)*size > gpusPerNode*o.nodes {
			return o, fmt.Errorf("gangs of %q must divide -pods, and all pods must fit the nodes", text)
		}
		o.gangs = append(o.gangs, size)
	}
	for name := range strings.SplitSeq(*only, ",") {
		if !slices.Contains([]contender{nullBinder, kubeScheduler, allot}, contender(name)) {
			return o, fmt.Errorf("there is no contender %q", name)
		}
		o.contenders = append(o.contenders, contender(name))
	}
	if _, err := os.Stat(o.allot); err != nil && slices.Contains(o.contenders, allot) {
		return o, fmt.Errorf("%w; run make build", err)
	}
	return o, nil
}

// compare interleaves the contenders, so that a machine whose speed drifts favours none.
func compare(ctx context.Context, o options) error {
	fmt.Println("| Gang | Scheduler | Pods/s | Of kube-scheduler | Of null | Create to bound, ms | Peak resident, MB | CPU s | Others' CPU s |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	for _, gang := range o.gangs {
		results := map[contender][]result{}
		for range o.runs {
			for _, who := range o.contenders {
				r, err := measure(ctx, o, who, gang)
				if err != nil {
					return fmt.Errorf("%s, gangs of %d: %w", who, gang, err)
				}
				log.Printf("%s, gangs of %d: %+v", who, gang, r)
				results[who] = append(results[who], r)
			}
		}
		of := func(who contender, figure func(result) float64) float64 {
			var values []float64
			for _, r := range results[who] {
				values = append(values, figure(r))
			}
			return median(values)
		}
		rate := func(r result) float64 { return r.podsPerSecond }
		for _, who := range o.contenders {
			ratio := func(peer contender) string {
				if len(results[peer]) == 0 {
					return ""
				}
				return fmt.Sprintf("%.2f", of(who, rate)/of(peer, rate))
			}
			fmt.Printf("| %d | %s | %.0f | %s | %s | %.1f | %.0f | %.1f | %.1f |\n", gang, who, of(who, rate), ratio(kubeScheduler), ratio(nullBinder),
				of(who, func(r result) float64 { return float64(r.latency) / float64(time.Millisecond) }),
				of(who, func(r result) float64 { return r.peakMB }), of(who, func(r result) float64 { return r.cpu }),
				of(who, func(r result) float64 { return r.othersCPU }))
		}
	}
	return nil
}

func median[T ~float64 | ~int64](values []T) T {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
