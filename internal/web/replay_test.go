package web

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
	"allot.dev/allot/internal/sim"
)

func TestRecordingChangesNoDecision(t *testing.T) {
	paths, _ := filepath.Glob("../../examples/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		file, err := config.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		var plain, recorded strings.Builder
		for _, options := range []sim.Options{{OnEvent: sim.EventLines(&plain)}, new(Recorder).Watch(sim.Options{OnEvent: sim.EventLines(&recorded)})} {
			if _, err := sim.Run(t.Context(), file, options); err != nil {
				t.Fatal(err)
			}
		}
		if plain.String() != recorded.String() {
			t.Errorf("%s has other events when it is recorded", path)
		}
	}
}

// A burst of changes is followed by a long calm, whose one state the replay must not lose among them.
func TestLongRunIsThinnedToTheStateAtEachStep(t *testing.T) {
	file, err := config.Parse("long.yaml", []byte(`
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: burst, count: 2500, every: 7s, gpu: 1, runtime: 10s}
  - {name: calm, gpu: 5, at: 17504s, runtime: 10h}`))
	if err != nil {
		t.Fatal(err)
	}
	var events []model.Event
	recorder := new(Recorder)
	result, err := sim.Run(t.Context(), file, recorder.Watch(sim.Options{OnEvent: func(e *model.Event) error {
		events = append(events, *e)
		return nil
	}}))
	if err != nil {
		t.Fatal(err)
	}
	frames, told := recorder.frames, 0
	if len(frames) > mostFrames || recorder.step == 0 || frames[len(frames)-1].Time != result.End {
		t.Fatalf("%d frames, a step of %s, the last at %d of %d", len(frames), recorder.step, frames[len(frames)-1].Time, result.End)
	}
	for _, f := range frames {
		told += len(f.Events) + f.Unlisted
	}
	if told != len(events) {
		t.Errorf("the frames account for %d events of %d", told, len(events))
	}
	held, total := map[model.JobID]resource.Amount{}, resource.Amount(0)
	for at := model.Time(0); at < result.End; at = at.Add(recorder.step) {
		for ; events[0].Time <= at; events = events[1:] {
			e := &events[0]
			total, held[e.ID] = total+e.GPUAmount()-held[e.ID], e.GPUAmount()
		}
		for frames[1].Time <= at {
			frames = frames[1:]
		}
		var shown model.QueueStatus
		if err := json.Unmarshal([]byte(frames[0].Queues[0].Value()), &shown); err != nil || shown.Used[resource.GPU] != total {
			t.Fatalf("at %s the replay shows %v, but %d thousandths were held (%v)", model.Duration(at), shown.Used, total, err)
		}
	}
}
