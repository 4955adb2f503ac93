// Topology measures how closely Allot places work: the racks that gangs span on Alibaba's Lingjun
// network, and the links of the cards that it picks, against brute force.
//
//	go run ./bench/topology DIR...
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

func main() {
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: topology DIR...\nEach DIR holds lingjun/topo.csv, or outputs of `nvidia-smi topo -m` as nvidia-smi/topo-*.txt.")
	}
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	for _, dir := range flag.Args() {
		if err := run(os.Stdout, dir); err != nil {
			fmt.Fprintln(os.Stderr, "topology:", err)
			os.Exit(1)
		}
	}
}

func run(out io.Writer, dir string) error {
	network := filepath.Join(dir, "lingjun", "topo.csv")
	_, noNetwork := os.Stat(network)
	samples, err := filepath.Glob(filepath.Join(dir, "nvidia-smi", "topo-*.txt"))
	if noNetwork != nil && len(samples) == 0 {
		return fmt.Errorf("%s has neither lingjun/topo.csv nor nvidia-smi/topo-*.txt; docs/benchmarks.md says where they come from", dir)
	}
	if err == nil && noNetwork == nil {
		err = reportRacks(out, network)
	}
	if err == nil && len(samples) > 0 {
		err = reportLinks(out, samples)
	}
	return err
}
