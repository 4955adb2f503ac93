package config

import (
	"encoding/json"
	"strings"
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

func TestFlagsAndFilesGiveTheSameJob(t *testing.T) {
	want, err := ParseJob([]byte(`{name: j, priority: high, workers: 4, minWorkers: 2, gpu: 0.5, gpuModel: [A100, H100, B200],
		resources: {rdma: 1, fpga: 2}, selector: {rack: r1}, timeLimit: 90m, preemptible: false, array: 0-3%2}`))
	if err != nil {
		t.Fatal(err)
	}
	var got Job
	for _, flag := range []string{
		"name j", "priority high", "workers 4", "minWorkers 2", "gpu 0.5", "gpuModel A100|H100", "gpuModel B200", "resources rdma=1",
		"resources {fpga: 2}", "selector rack=r1", "timeLimit 1h30m", "preemptible false", "array 0-3%2",
	} {
		key, text, _ := strings.Cut(flag, " ")
		if err := got.Set(key, text); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, want, got)

	data, _ := json.Marshal(got)
	again, err := ParseJob(data)
	if equal(t, want, again); err != nil {
		t.Error(err)
	}
	spec, _ := got.Spec(false)
	equal(t, model.JobSpec{Name: "j", Priority: new(model.High), TimeLimit: 90 * model.Minute, Pinned: true, Groups: []model.Group{{
		Count: 4, Min: 2, Shape: model.Shape{
			Resources: resource.List{"gpu": 500, "rdma": 1, "fpga": 2}, Models: []string{"A100", "H100", "B200"}, Selector: map[string]string{"rack": "r1"},
		},
	}}}, spec)
}

func TestGroupsTakeTheJobsConstraints(t *testing.T) {
	job, err := ParseJob([]byte(`{gpuModel: H100, selector: {zone: a}, groups: [{name: head, cpu: 4}, {name: rollout, workers: 8, minWorkers: 0, gpu: 1}]}`))
	if err != nil {
		t.Fatal(err)
	}
	spec, _ := job.Spec(false)
	zone := map[string]string{"zone": "a"}
	equal(t, []model.Group{
		{Name: "head", Count: 1, Shape: model.Shape{Resources: resource.List{"cpu": 4000}, Selector: zone}},
		{Name: "rollout", Count: 8, Optional: true, Shape: model.Shape{Resources: resource.List{"gpu": 1000}, Models: []string{"H100"}, Selector: zone}},
	}, spec.Groups)
}

func TestDecodeReadsAJobBesideOtherFields(t *testing.T) {
	var request struct {
		Job
		Command []string `json:"command"`
	}
	if err := Decode([]byte(`{"jobId": "a", "resources": {"gpu": 1}, "command": ["sleep", 5]}`), &request); err != nil {
		t.Fatal(err)
	}
	equal(t, Job{Name: "a", WorkerSet: WorkerSet{GPU: "1"}}, request.Job)
	equal(t, []string{"sleep", "5"}, request.Command)
}

func TestBadRequests(t *testing.T) {
	for text, want := range map[string]string{
		``:                               "0: one object, but this has 0",
		`{} {}`:                          "0: one object, but this has 2",
		`[]`:                             "1: takes keys and values",
		`{"runtime": "1h"}`:              `1: unknown key "runtime"`,
		`{"shareAs": "bo"}`:              `1: unknown key "shareAs"`,
		`{"workers": 0}`:                 "0: write 1 to 100000",
		`{"timeLimit": "0s"}`:            "0: write never",
		`{"memory": "512m"}`:             "1: did you mean 512Mi?",
		`{"resources": {"gpu/A100": 1}}`: "0: with gpuModel A100",
		`{"resources": {"constraints": {"gpuTopology": "nearby"}}}`: "1: write same-node",
		`{"resources": {"constraints": {"gpuModle": "A100"}}}`:      `1: did you mean "gpuModel"?`,
	} {
		t.Run(text, func(t *testing.T) {
			_, err := ParseJob([]byte(text))
			wantFaults(t, err, want)
		})
	}
}

func TestQueueSettingsFromFlags(t *testing.T) {
	var want model.QueueSettings
	err := Decode([]byte(`{weight: 2.5, max: {gpu: 8, memory: 1Ti}, users: [ann, bo], budget: {gpuHours: 5, per: week, timeZone: Asia/Tokyo}}`), &want)
	if err != nil {
		t.Fatal(err)
	}
	var got model.QueueSettings
	for key, text := range map[string]string{"weight": "2.5", "max": "gpu=8, memory=1Ti", "users": "ann,bo", "budget": "gpuHours=5,per=week,timeZone=Asia/Tokyo"} {
		if err := SetQueueField(&got, key, text); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, want, got)
	equal(t, 2500, *got.Weight)
	wantFaults(t, SetQueueField(&got, "max", "8"), "0: like gpu=8,cpu=64")
}

func TestEveryFieldHasHelp(t *testing.T) {
	for _, f := range append(JobFields(), QueueFields()...) {
		if f.Help == "" {
			t.Errorf("%s has no help", f.Key)
		}
		if f.Key == "maxGpusPerJob" {
			equal(t, "max-gpus-per-job", f.Flag)
		}
	}
}

func TestParseArray(t *testing.T) {
	for text, want := range map[string]Array{
		"5": {Indexes: []int{5}}, "0-3%2": {[]int{0, 1, 2, 3}, 2}, "7, 1,0-9:4,1": {Indexes: []int{0, 1, 4, 7, 8}},
	} {
		got, err := ParseArray(text)
		if equal(t, want, got); err != nil {
			t.Error(err)
		}
	}
	for _, text := range []string{"", "a", "-1", "3-1", "0-9:0", "0-9%0", "0-9%", "0-100000", "0-99999999999"} {
		if _, err := ParseArray(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
