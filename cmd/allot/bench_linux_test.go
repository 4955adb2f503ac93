package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// released serves with the program as it is shipped, which starts faster than the test binary.
func released(b *testing.B) *daemon {
	dir := b.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(dir, "allot"), ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	run(b, build).gives()
	return serve(b, dir, "", func(d *daemon) { d.program = filepath.Join(dir, "allot") })
}

// BenchmarkSubmitToRunning times from before `allot submit` is started until the job reads the clock.
func BenchmarkSubmitToRunning(b *testing.B) {
	d := released(b)
	var delays []time.Duration
	for b.Loop() {
		began := time.Now()
		id := run(b, d.command("submit", "date", "+%s%N")).gives()
		run(b, d.command("wait", id)).gives()
		running, err := strconv.ParseInt(run(b, d.command("logs", id)).gives(), 10, 64)
		must(b, err)
		delays = append(delays, time.Unix(0, running).Sub(began))
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkIdleServer watches a server that has run one job, for a second each round.
func BenchmarkIdleServer(b *testing.B) {
	d := released(b)
	run(b, d.command("run", "true")).gives()
	proc := fmt.Sprintf("/proc/%d/", d.process.Process.Pid)
	field := func(path string, index int) float64 {
		text, err := os.ReadFile(path)
		must(b, err)
		value, err := strconv.ParseFloat(strings.Fields(string(text))[index], 64)
		must(b, err)
		return value
	}
	ticks := func() float64 { return field(proc+"stat", 13) + field(proc+"stat", 14) }
	before := ticks()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric((ticks()-before)/b.Elapsed().Seconds(), "%core") // A tick is a hundredth of a second.
	b.ReportMetric(field(proc+"statm", 1)*float64(os.Getpagesize())/1e6, "MB")
	b.ReportMetric(0, "ns/op")
}
