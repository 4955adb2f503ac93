package host

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"allot.dev/allot/internal/model"
)

func pythonWithTorch(t *testing.T) string {
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if exec.Command(python, "-c", "import importlib.util as u; assert u.find_spec('torch')").Run() == nil {
			return python
		}
	}
	need(t, false, "PyTorch (Debian's python3-torch)")
	return ""
}

// The run that is evicted is under torchrun, and too long to end by itself. The others read env://.
func TestAnEvictedPyTorchGangEndsWithTheSameWeights(t *testing.T) {
	t.Parallel()
	python := pythonWithTorch(t)
	script, err := filepath.Abs("../../examples/pytorch/train.py")
	must(t, err)
	r := newRig(t).open()
	command := func(launcher string, steps int) string {
		return fmt.Sprintf("export OMP_NUM_THREADS=1; exec %s %s '%s' --pause 0.01 --steps %d", python, launcher, script, steps)
	}
	// Under Python 3.11 the torchrun of PyTorch 1.13 fails on its own defaults for these two options.
	const torchrun = "-m torch.distributed.run --redirects 1 --tee 1"

	job := r.start(r.job("1", command(torchrun, 1e6), booking(nil), booking(nil)))
	r.awaitLog(job, 0, "step 10:")
	r.stop(job, time.Hour)
	r.end(job, 0)
	r.end(job, 1)
	var saved int
	_, rest, _ := strings.Cut(r.log(job, 0), "saved at step ")
	if _, err := fmt.Sscan(rest, &saved); err != nil {
		t.Fatalf("nothing was saved: %s", r.log(job, 0))
	}

	job = r.requeue(job)
	job.Launch = r.job("1", command("", saved+30)).Launch
	r.wantEnd(r.start(job), model.Exited, 0, "")
	r.awaitLog(job, 0, fmt.Sprintf("resumed at step %d", saved))
	resumed, err := os.ReadFile(filepath.Join(r.work, "weights.pt"))
	must(t, errors.Join(err, os.Remove(filepath.Join(r.work, "weights.pt"))))

	r.output(r.job("2", command("", saved+30), booking(nil), booking(nil)))
	if undisturbed, err := os.ReadFile(filepath.Join(r.work, "weights.pt")); err != nil || !bytes.Equal(resumed, undisturbed) {
		t.Errorf("the weights differ, or are missing: %v", err)
	}
}
