package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestFullDisk(t *testing.T) {
	t.Parallel()
	needsRoot(t, "mount a small disk")
	dir := t.TempDir()
	data := filepath.Join(dir, "data")
	must(t, os.Mkdir(data, 0o711))
	if err := syscall.Mount("allot-test", data, "tmpfs", 0, "size=48m,mode=711"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(data, syscall.MNT_DETACH)) })
	d := serve(t, dir, "host: {minFreeDisk: 1Mi}\nnodes: [{name: n, gpu: 2}]")
	allot := func(args ...string) result { return run(t, d.command(args...)) }
	await := func(text string, args ...string) {
		t.Helper()
		if !until(func() bool { return strings.Contains(allot(args...).stdout, text) }) {
			allot(args...).gives(text)
		}
	}
	const talker = `echo began; until [ -e go ]; do echo chatter; sleep 0.05; done; seq 100000; touch finished; exit 6`
	survivor := allot("submit", "--gpu", "1", "sh", "-c", talker).gives()
	hog := allot("submit", "--gpu", "1", "sh", "-c", `trap 'touch stopped; exit' TERM; echo began; while :; do sleep 0.05; done`).gives()
	next := allot("submit", "--gpu", "1", "sh", "-c", "echo ran >>next").gives()
	await("began", "logs", survivor)
	await("began", "logs", hog)

	filler := filepath.Join(data, "filler")
	if err := os.WriteFile(filler, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	allot("submit", "touch", "refused").fails("not submitted", "disk")
	allot("alerts").gives("new jobs are refused")
	allot("jobs").gives("Allocated")
	// Whether or not these can be recorded, they happen.
	allot("cancel", hog)
	must(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o644))
	for _, name := range []string{"stopped", "finished"} {
		if !until(func() bool { _, err := os.Stat(filepath.Join(dir, name)); return err == nil }) {
			t.Fatalf("the file %q was never made:\n%s", name, d.log())
		}
	}

	must(t, os.Remove(filler))
	if got := allot("wait", survivor); got.status != 6 {
		t.Errorf("the job that ran through it ended with %d: %s", got.status, got.stderr)
	}
	allot("wait", hog).fails("cancelled")
	allot("wait", next).gives()
	if ran, _ := os.ReadFile(filepath.Join(dir, "next")); string(ran) != "ran\n" {
		t.Errorf("the job that waited wrote %q", ran)
	}
	allot("run", "test", "!", "-e", "refused").gives()
}
