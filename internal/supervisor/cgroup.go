package supervisor

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// join moves the calling thread, which is about to become the whole process, into the cgroup.
// Under version 1 moving one thread takes microseconds, and moving a process many milliseconds.
func (c Cgroup) join() error {
	name := "tasks"
	if c.Unified {
		name = "cgroup.procs"
	}
	for _, dir := range c.Dirs {
		if err := writeControl(dir, name, "0"); err != nil {
			return err
		}
	}
	return nil
}

func writeControl(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// own returns the directories that hold this worker alone, with those it has made, deepest first.
func (c Cgroup) own() (dirs []string) {
	for _, top := range c.Dirs {
		if top == c.Shared {
			continue
		}
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

// kill kills the members where the kernel can do that, and otherwise keeps them from forking.
func (c Cgroup) kill() {
	for _, dir := range c.own() {
		if writeControl(dir, "cgroup.kill", "1") != nil {
			_ = writeControl(dir, "pids.max", "0")
		}
	}
}

func (c Cgroup) members() map[int]bool {
	members := map[int]bool{}
	for _, dir := range c.own() {
		list, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil {
				members[pid] = true
			}
		}
	}
	return members
}

func (c Cgroup) oomKills() int {
	counts, _ := os.ReadFile(c.OOMFile)
	for line := range strings.Lines(string(counts)) {
		if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
			kills, _ := strconv.Atoi(strings.TrimSpace(count))
			return kills
		}
	}
	return 0
}

// Remove removes the cgroup once it is empty. The supervisor does so when its worker has ended.
func (c Cgroup) Remove() {
	for _, dir := range append(c.own(), c.Scaffold...) {
		_ = os.Remove(dir)
	}
}
