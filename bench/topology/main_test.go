package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSmallInputs(t *testing.T) {
	dir, network := t.TempDir(), "ip,DSW,PSW,ASW\n"
	if err := run(&strings.Builder{}, dir); err == nil {
		t.Error("an empty folder was accepted")
	}
	for i := range 8 {
		network += fmt.Sprintf("h%d,core,p%d,rack\n", i, i%2)
	}
	for name, text := range map[string]string{
		"lingjun/topo.csv":      network,
		"nvidia-smi/topo-a.txt": "\tGPU0\tGPU1\tGPU2\tCPU Affinity\nGPU0\t X \tPIX\tNV2\t0-7\nGPU1\tPIX\t X \tSYS\t0-7\nGPU2\tNV2\tSYS\t X \t8-15\n",
	} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", name)
		}
	}
	var out strings.Builder
	if err := run(&out, dir); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	// A gang of 8 needs both racks, which differ only in their block.
	for _, want := range []string{" 2.00 2.00 2.00 2.00 2.00 2.00 links:", "topo-a.txt 3 12 12 met"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
