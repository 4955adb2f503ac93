package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

const release = "3081123"

// releasedProgram builds the release from the history. A tree without one is upgraded from itself.
func releasedProgram(t *testing.T) string {
	if exec.Command("git", "cat-file", "-e", release+"^{commit}").Run() != nil {
		t.Logf("there is no history with %s, so today's program stands in for it", release)
		return "allot"
	}
	dir := t.TempDir()
	build := exec.Command("sh", "-ec", `git -C ../.. archive -o "$1/source.tar" "$2"; cd "$1"; tar xf source.tar; go build -buildvcs=false -o allot ./cmd/allot`, "sh", dir, release)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", release, err, output)
	}
	return filepath.Join(dir, "allot")
}

func TestUpgradeAdoptsTheReleasesProcesses(t *testing.T) {
	t.Parallel()
	program := releasedProgram(t)
	d := serve(t, t.TempDir(), `
nodes: [{name: n, gpu: 4}]
queues: [{name: owner, guarantee: {gpu: 4}}, {name: guest, minRuntime: 0s}]
`, func(d *daemon) { d.program = program })
	allot := func(args ...string) result { return run(t, d.command(args...)) }
	let := func(name string) { must(t, os.WriteFile(filepath.Join(d.dir, name+".go-on"), nil, 0o644)) }
	runsOf := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(d.dir, name+".runs")) // There is none before its first run.
		return string(text)
	}
	submit := func(name, queue, gpus, status string) string {
		const script = `trap 'echo notice >>$0.runs; exit 143' TERM; echo before; echo start >>$0.runs
			until [ -e $0.go-on ]; do sleep 0.02; done; echo after; exit $1`
		return allot("submit", "--name", name, "-q", queue, "--gpu", gpus, "--", "sh", "-c", script, name, status).gives()
	}
	await := func(name, runs string) {
		t.Helper()
		if !until(func() bool { return runsOf(name) == runs }) {
			t.Fatalf("%s has %q, and not %q\n%s", name, runsOf(name), runs, d.log())
		}
	}

	stays, ends, guest := submit("stays", "owner", "1", "0"), submit("ends", "owner", "1", "3"), submit("guest", "guest", "2", "0")
	for _, name := range []string{"stays", "ends", "guest"} {
		await(name, "start\n")
	}
	waits := submit("waits", "guest", "4", "0")
	must(t, d.stop(syscall.SIGTERM))
	let("ends")
	d.program = "allot"
	must(t, d.start())

	if status := allot("wait", ends).status; status != 3 {
		t.Errorf("the job that ended in between has status %d", status)
	}
	// Today's notice must reach the released supervisor.
	taker := submit("taker", "owner", "3", "0")
	await("taker", "start\n")
	await("guest", "start\nnotice\n")
	for _, name := range []string{"stays", "guest", "waits", "taker"} {
		let(name)
	}
	for _, id := range []string{stays, guest, waits, taker} {
		allot("wait", id).gives()
	}
	if log := allot("logs", stays).gives(); log != "before\nafter" || runsOf("stays")+runsOf("ends") != "start\nstart\n" {
		t.Errorf("the jobs ran %q and %q, and one wrote %q", runsOf("stays"), runsOf("ends"), log)
	}
}
