// Package measure holds what the benchmarks share: clocks, profiles and verdicts.
package measure

import (
	"errors"
	"os"
	"runtime/pprof"
	"syscall"
	"time"
)

// CPU returns the processor time that this process has used. Unlike the wall clock it ignores a busy machine.
func CPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Span is how long something took.
type Span struct{ Wall, CPU time.Duration }

// Start returns a function that tells the time since.
func Start() func() Span {
	wall, cpu := time.Now(), CPU()
	return func() Span { return Span{time.Since(wall), CPU() - cpu} }
}

// Profiled runs f, and writes a CPU profile of it unless path is empty.
func Profiled(path string, f func() error) error {
	if path == "" {
		return f()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

// Verdict is the last cell of a row that has a target.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
