package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"

	"allot.dev/allot/internal/supervisor"
)

// serverGroup holds the server and its supervisors, since under version 2 a cgroup that gives controllers
// to its children can have no process itself.
const serverGroup = "allot-server"

func (t *Tree) openUnified(parent string) error {
	if parent == "" {
		own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
		if err != nil {
			return err
		}
		parent = strings.TrimSuffix(own[""], "/"+serverGroup)
	}
	base := filepath.Join(fs2.UnifiedMountpoint, parent)
	if err := unix.Access(base, unix.W_OK); err != nil {
		return fmt.Errorf("cannot make cgroups in %s: %w", base, err)
	}
	t.Version, t.bases = 2, map[string]string{"": base}
	if err := vacate(base); err != nil {
		return err
	}
	return enableControllers(base)
}

// vacate moves this process out of base if it is alone there. It never moves another.
func vacate(base string) error {
	if !cgroups.PathExists(filepath.Join(base, "cgroup.type")) {
		return nil // The root of the hierarchy is free of the rule.
	}
	pids, err := cgroups.GetPids(base)
	if err != nil || len(pids) == 0 {
		return err
	}
	if slices.ContainsFunc(pids, func(pid int) bool { return pid != os.Getpid() }) {
		return fmt.Errorf("other processes share the cgroup %s", base)
	}
	leaf := filepath.Join(base, serverGroup)
	if err := mkdir(leaf); err != nil {
		return err
	}
	return cgroups.WriteCgroupProc(leaf, os.Getpid())
}

func mkdir(dir string) error {
	if err := os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// enableControllers passes on to the children of dir those that it has and that workers need.
func enableControllers(dir string) error {
	available, err := cgroups.ReadFile(dir, "cgroup.controllers")
	if err != nil {
		return err
	}
	var change []string
	for name := range strings.FieldsSeq(available) {
		if slices.Contains([]string{"cpu", "cpuset", "memory", "pids", "io"}, name) {
			change = append(change, "+"+name)
		}
	}
	if len(change) == 0 {
		return nil
	}
	return cgroups.WriteFile(dir, "cgroup.subtree_control", strings.Join(change, " "))
}

func (t *Tree) createUnified(queues []Queue, worker string, r *cgroups.Resources) (supervisor.Cgroup, error) {
	chain := t.chain("", queues)
	dir := filepath.Join(chain[len(chain)-1], worker)
	group := supervisor.Cgroup{Unified: true, Dirs: []string{dir}, Scaffold: upwards(chain), OOMFile: filepath.Join(dir, "memory.events")}
	for depth, above := range chain {
		if err := mkdir(above); err != nil {
			return group, err
		}
		if err := enableControllers(above); err != nil {
			return group, err
		}
		if depth > 0 {
			if err := t.setRates(above, queues[depth-1].Rates); err != nil {
				return group, err
			}
		}
	}
	if err := mkdir(dir); err != nil {
		return group, err
	}
	manager, err := fs2.NewManager(&cgroups.Cgroup{Resources: r}, dir)
	if err != nil {
		return group, err
	}
	return group, manager.Set(r)
}

func upwards(chain []string) []string {
	reversed := slices.Clone(chain)
	slices.Reverse(reversed)
	return reversed
}
