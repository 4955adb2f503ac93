package sim

import (
	"fmt"
	"strings"
	"testing"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
)

func TestStaticBaseline(t *testing.T) {
	for name, c := range map[string]struct{ scenario, starts, note string }{
		"nothing is borrowed, and nothing passes the head": {`
nodes: [{name: n, count: 2, gpu: 8}]
queues: [{name: a, guarantee: {gpu: 8}}, {name: idle, guarantee: {gpu: 8}}]
jobs:
  - {name: first, queue: a, gpu: 4, runtime: 1h}
  - {name: head, queue: a, gpu: 8, runtime: 1h}
  - {name: urgent, queue: a, gpu: 1, runtime: 1h, priority: critical}`, "a:0s a:1h a:2h", ""},
		"two guarantees share a node": {`
nodes: [{name: n, gpu: 8, cpu: 8}]
queues: [{name: a, guarantee: {gpu: 2}}, {name: b, guarantee: {gpu: 6}}]
jobs:
  - {name: a, count: 2, queue: a, gpu: 1, cpu: 2, runtime: 1h}
  - {name: b, queue: b, gpu: 6, runtime: 3h}
  - {name: wide, queue: a, gpu: 4, runtime: 1h}`, "a:0s a:1h b:0s a:never", `cannot run 1 job of queue "a" on the 2 GPUs`},
		"leaves without a guarantee share what is left above them": {`
nodes: [{name: n, count: 3, gpu: 8}]
queues:
  - {name: d, guarantee: {gpu: 16}, queues: [{name: own, guarantee: {gpu: 8}}, {name: x}, {name: y}]}
  - {name: guest}
jobs:
  - {name: x, queue: d/x, gpu: 8, runtime: 1h}
  - {name: y, queue: d/y, gpu: 8, runtime: 1h}
  - {name: guest, count: 2, queue: guest, gpu: 8, runtime: 2h}`, "d/x:0s d/y:1h guest:0s guest:2h", ""},
		"a queue gets the model that it needs": {`
nodes: [{name: a, gpu: 8, gpuModel: NVIDIA A100-SXM4-80GB}, {name: h, gpu: 8, gpuModel: H100 NVL}, {name: l, gpu: 8, gpuModel: L4}]
queues: [{name: any, guarantee: {gpu: 8}}, {name: picky, guarantee: {gpu: 8}}, {name: owner, guarantee: {gpu/A100: 8}}]
jobs:
  - {queue: any, gpu: 8, runtime: 1h}
  - {queue: picky, gpu: 8, gpuModel: H100, runtime: 1h}
  - {queue: owner, gpu: 8, gpuModel: A100, runtime: 1h}`, "any:0s picky:0s owner:0s", ""},
		"no guarantees": {`
nodes: [{name: n, gpu: 8}]
queues: [{name: a}, {name: b}]
jobs: [{count: 2, name: a, queue: a, gpu: 4, runtime: 1h}, {queue: b, gpu: 4, runtime: 1h}]`, "a:0s a:0s b:1h", "one line for the whole cluster"},
		"no GPUs": {`
nodes: [{name: n, cpu: 8}]
queues: [{name: a, guarantee: {cpu: 4}}, {name: b, guarantee: {cpu: 4}}]
jobs: [{count: 2, name: a, queue: a, cpu: 4, runtime: 1h}]`, "a:0s a:1h", ""},
		"dependencies and failures cross the parts": {`
nodes: [{name: n, gpu: 8}]
queues: [{name: a, guarantee: {gpu: 4}}, {name: b, guarantee: {gpu: 4}}]
jobs: [{name: first, queue: b, gpu: 1, runtime: 1h}, {queue: a, gpu: 1, runtime: 1h, after: first}]
events: [{at: 10m, down: n}, {at: 20m, up: n}, {at: 0s, queue: a, set: {paused: true}}]`, "b:0s a:1h10m", "leaves out the scenario's changes"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := RunStatic(t.Context(), parse(t, c.scenario), Options{})
			if err != nil {
				t.Fatal(err)
			}
			var starts []string
			for _, j := range result.Ledger.Jobs() {
				starts = append(starts, fmt.Sprint(j.Queue, ":", model.Duration(j.Started)))
			}
			if got, notes := strings.Join(starts, " "), result.Notes.Error(); got != c.starts || !strings.Contains(notes, c.note) || (c.note == "") != (notes == "") {
				t.Errorf("got %s, with notes %q\nwant %s, with %q", got, notes, c.starts, c.note)
			}
		})
	}
}

func TestTheBaselineOfAnyCaseEvictsNothingAndChangesNoScenario(t *testing.T) {
	eachFile(t, "testdata/*/*.yaml", func(t *testing.T, file *config.File) {
		_, before := play(t, file, Options{})
		result, err := RunStatic(t.Context(), file, Options{})
		if err != nil || result.Total.Evictions > 0 || result.Total.Borrowed > 0 {
			t.Errorf("got %+v, %v", result, err)
		}
		if _, after := play(t, file, Options{}); before != after {
			t.Error("the scenario plays differently after its baseline")
		}
	})
}
