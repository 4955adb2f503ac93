package host

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"allot.dev/allot/internal/host/cgroup"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/server"
	"allot.dev/allot/internal/supervisor"
	"allot.dev/allot/internal/wire"
)

func TestAJobRunsInRootlessPodman(t *testing.T) {
	t.Parallel()
	busybox, err := exec.LookPath("busybox")
	_, _, missing := findRuntime(model.Podman)
	need(t, errors.Join(err, missing) == nil && os.Geteuid() == 0, "root, Podman with runc and catatonit, and a static busybox")
	r := newRig(t)
	r.setup.Host.Containers = model.Podman
	r.open()

	// Podman gets a home of its own, with an image that is made here. Unlike crun, runc works on any layout of cgroups.
	const nobody = 65534
	store := openDir(t, 0o700)
	must(t, os.Chown(store, nobody, nobody))
	must(t, os.WriteFile(store+"/containers.conf", []byte("[engine]\nruntime='runc'\nevents_logger='none'\nlock_type='file'\n"), 0o644))
	jobIn := func(id model.JobID, image, script string) server.Job {
		job := r.job(id, script, booking(resource.List{resource.Memory: 256 << 20}))
		job.Launch.Image, job.Launch.Account = image, wire.Account{UID: nobody, GID: nobody}
		job.Launch.Env = []string{
			"PATH=/usr/bin:/bin:/usr/sbin", "HOME=" + store, "XDG_RUNTIME_DIR=" + store, "STORAGE_DRIVER=vfs", "CONTAINERS_CONF=" + store + "/containers.conf", "MINE=a b",
		}
		return job
	}
	r.output(jobIn("0", "", fmt.Sprintf(`cd %s && mkdir -p root/bin && cp %s root/bin && for name in sh sleep dd; do ln -s busybox root/bin/$name; done &&
tar --owner=0 --group=0 -C root -c . | podman import - localhost/tiny`, store, busybox)))

	// The save outlasts Podman itself, which may exit as soon as it has passed the notice on.
	job := r.start(jobIn("1", "localhost/tiny", `[ -e /usr ] || echo "inside with $MINE" >here
trap 'sleep 2.5; echo saved >"$ALLOT_CHECKPOINT_DIR/state"; exit' TERM; echo ready; while :; do sleep 0.01; done`))
	r.awaitLog(job, 0, "ready")
	r.stop(job, time.Hour)
	r.end(job, 0)
	for path, want := range map[string]string{r.work + "/here": "inside with a b\n", r.backend.checkpointDir(job.JobRecord) + "/state": "saved\n"} {
		if got, err := os.ReadFile(path); string(got) != want {
			t.Errorf("%s has %q, %v", path, got, err)
		}
	}

	stubborn := r.start(jobIn("2", "localhost/tiny", "trap '' TERM; echo ready; sleep 999"))
	r.awaitLog(stubborn, 0, "ready")
	r.stop(stubborn, 0)
	r.end(stubborn, 0)
	if left := r.output(jobIn("3", "", "podman ps --all --quiet 2>/dev/null")); left != "" {
		t.Errorf("containers are left: %s", left)
	}

	r.needLimit(cgroup.Memory)
	r.wantEnd(r.start(jobIn("4", "localhost/tiny", "dd if=/dev/zero of=/dev/null bs=512M count=1")), model.Exited, 137, "out of memory")
}

func TestContainersGetTheirCardsAndNoValueOnTheCommandLine(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	o := outfit{
		Job:    server.Job{JobRecord: model.JobRecord{Spec: model.JobSpec{ID: "1"}}, Launch: &wire.Launch{Image: "python:3", Account: first}},
		record: record{Cards: []string{"GPU-a"}}, gpus: gpuGrant{visible: []string{"MIG-b"}},
	}
	contain := func(runtime model.ContainerRuntime) []string {
		must(t, os.WriteFile(filepath.Join(bin, string(runtime)), nil, 0o755))
		spec := supervisor.Spec{Command: []string{"train", "--fast"}, Dir: "/a,b", Env: []string{"PATH=/opt", "TOKEN=private"}}
		must(t, o.contain(&spec, []string{spec.Dir}, ""))
		return spec.Command[1:]
	}
	podman := contain(model.Podman)
	for _, want := range []string{"--device=nvidia.com/gpu=MIG-b", "--cgroup-manager=cgroupfs", "--env=TOKEN"} {
		if !slices.Contains(podman, want) || slices.Contains(podman, "--env=PATH") || strings.Contains(fmt.Sprint(podman), "private") {
			t.Errorf("want %s, and no PATH or value, in %q", want, podman)
		}
	}
	want := []string{"exec", "--mount", `type=bind,"source=/a,b","destination=/a,b"`, "--pwd", "/a,b", "--nv", "docker://python:3", "train", "--fast"}
	if diff := cmp.Diff(want, contain(model.Apptainer)); diff != "" {
		t.Error(diff)
	}
}
