package host

import (
	"encoding/csv"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/supervisor"
)

// findRuntime returns the runtime that is chosen, or else the first that is installed, and its path.
func findRuntime(chosen model.ContainerRuntime) (model.ContainerRuntime, string, error) {
	runtimes, wanted := []model.ContainerRuntime{model.Apptainer, model.Podman}, "Apptainer or Podman"
	if chosen != "" {
		runtimes, wanted = []model.ContainerRuntime{chosen}, string(chosen)
	}
	for _, runtime := range runtimes {
		if path, err := exec.LookPath(string(runtime)); err == nil {
			return runtime, path, nil
		}
	}
	return "", "", fmt.Errorf("an image needs %s, which the server's machine lacks; ask an administrator, or leave out --image", wanted)
}

// contain wraps a command in a container runtime, which runs as the user and inside the worker's cgroup.
// The shared paths are at the same place inside.
func (o outfit) contain(spec *supervisor.Spec, shared []string, chosen model.ContainerRuntime) error {
	runtime, path, err := findRuntime(chosen)
	if err != nil {
		return err
	}
	spec.Contained = true
	var mounts []string
	for _, path := range shared {
		if path != "/" {
			mounts = append(mounts, "--mount", bindMount(path))
		}
	}
	if runtime == model.Apptainer {
		spec.Command = slices.Concat([]string{path, "exec"}, mounts, o.apptainerArguments(spec), spec.Command)
		return nil
	}
	// Through systemd, Podman would move itself and the container out of the worker's cgroup.
	const ownCgroups = "--cgroup-manager=cgroupfs"
	name := fmt.Sprintf("allot-%s-%s-%d", strings.ReplaceAll(fileName(o.Spec.ID), "%", "_"), stamp(o.JobRecord), o.rank)
	spec.Command = slices.Concat([]string{path, ownCgroups, "run", "--rm", "--replace", "--name", name}, mounts, o.podmanArguments(spec), spec.Command)
	spec.Abort = []string{path, ownCgroups, "rm", "--force", "--time=0", "--ignore", name}
	return nil
}

// bindMount is in the comma-separated form that both runtimes read, in which any path can be quoted.
func bindMount(path string) string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{{"type=bind", "source=" + path, "destination=" + path}})
	return strings.TrimSuffix(text.String(), "\n")
}

func (o outfit) apptainerArguments(spec *supervisor.Spec) []string {
	args := []string{"--pwd", spec.Dir}
	if len(o.Cards) > 0 {
		args = append(args, "--nv")
	}
	image := o.Launch.Image
	if !strings.Contains(image, "://") && !strings.HasSuffix(image, ".sif") && !strings.HasPrefix(image, "/") && !strings.HasPrefix(image, ".") {
		image = "docker://" + image
	}
	return append(args, image)
}

// machineVariables describe the machine's software, which an image replaces with its own.
var machineVariables = []string{"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHOME", "PYTHONPATH", "CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "SHELL", "TMPDIR", "HOME"}

func (o outfit) podmanArguments(spec *supervisor.Spec) []string {
	// The first process of a container ignores signals that it does not catch, so an init stands in front.
	// Data loaders and NCCL need the machine's shared memory, not a container's 64 MB.
	args := []string{"--init", "--network=host", "--mount", bindMount("/dev/shm"), "--security-opt=label=disable", "--workdir", spec.Dir}
	if o.Launch.Account.UID == 0 {
		args = append(args, "--cgroups=disabled") // Only root's Podman could make a cgroup elsewhere.
	} else {
		args = append(args, "--group-add=keep-groups")
	}
	if spec.Terminal != nil {
		args = append(args, "--interactive", "--tty")
	}
	if len(o.Cards) > 0 {
		for _, device := range o.gpus.visible {
			args = append(args, "--device=nvidia.com/gpu="+device)
		}
	}
	// Only names go on the command line, which every user can read.
	args = append(args, "--env="+supervisor.MarkerName)
	for _, pair := range spec.Env {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(machineVariables, name) && !strings.ContainsAny(name, "*% \t") {
			args = append(args, "--env="+name)
		}
	}
	return append(args, strings.TrimPrefix(o.Launch.Image, "docker://"))
}
