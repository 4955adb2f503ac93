package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
)

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path, data := filepath.Join(dir, name), bytes.NewBufferString(text)
		if strings.HasSuffix(name, ".gz") {
			data = &bytes.Buffer{}
			packer := gzip.NewWriter(data)
			_, err := packer.Write([]byte(text))
			if err := errors.Join(err, packer.Close()); err != nil {
				t.Fatal(err)
			}
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data.Bytes(), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func smallVenus(t *testing.T) string {
	const header = "job_id,user,gpu_num,submit_time,duration,queue\n"
	return writeFiles(t, map[string]string{
		"helios-venus/vc_config.csv":                 ",num\nA,1\nB,2\n",
		"helios-venus/fifo_consolidate_A_log.csv.gz": header + "9,ann,8,1000,100,0.0\n2,ann,1,1000,50,100.0\n",
		"helios-venus/fifo_consolidate_B_log.csv.gz": header + "5,bo,12,1200,60,0.0\n",
	})
}

func TestVenusBecomesAScenario(t *testing.T) {
	venus, err := readVenus(smallVenus(t), 0.8, model.Second)
	if err != nil {
		t.Fatal(err)
	}
	want := `nodes: [{name: n, count: 3, gpu: 8}]
queues:
  - {name: "A", guarantee: {gpu: 8}, weight: 1}
  - {name: "B", guarantee: {gpu: 16}, weight: 2}
jobs:
  - {name: "9", queue: "A", user: "ann", workers: 1, gpu: 8, at: 0s, runtime: 1m40s, stopTime: 30s, restoreTime: 1m}
  - {name: "2", queue: "A", user: "ann", workers: 1, gpu: 1, at: 0s, runtime: 50s, stopTime: 30s, restoreTime: 1m}
  - {name: "5", queue: "B", user: "bo", workers: 2, gpu: 8, at: 2m40s, runtime: 1m, stopTime: 30s, restoreTime: 1m}
`
	if got := string(venus.scenario()); got != want {
		t.Fatalf("got\n%s", got)
	}
	written, errWritten := config.Parse("", []byte(want))
	replayed, errReplayed := venus.load("", "")
	if err := errors.Join(errWritten, errReplayed); err != nil || !reflect.DeepEqual(written, replayed) {
		t.Errorf("what is replayed is not what is written: %v", err)
	}
}

func TestPhillyTenantsOwnTheirDemandOrTheirLargestJob(t *testing.T) {
	const row = "2017-10-02 00:00:00,"
	// 100 jobs of 7 GPUs for a hundredth of the 61 days need 7/0.85 GPUs, which is two nodes.
	philly, err := readPhilly(writeFiles(t, map[string]string{"philly/philly.csv.gz": "timestamp,duration,num_gpus,cluster\n" +
		strings.Repeat(row+"52704,7,busy\n", 100) + strings.Repeat(row+"1,20,wide\n", 100) +
		strings.Repeat(row+"1,1,rare\n", 99) + "2017-12-01 00:00:00,1,1,rare\n2017-09-30 23:59:59,1,64,busy\n"}))
	if err != nil || len(philly.jobs) != 200 || !reflect.DeepEqual(philly.tenants, []tenant{{"busy", 2}, {"wide", 3}}) {
		t.Errorf("got %+v, %v", philly, err)
	}
}

func TestReplayJudgesEachFigure(t *testing.T) {
	venus, err := readVenus(smallVenus(t), 1, model.Second)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := benchmarks[0].replayTo(&out, venus, settings{limit: time.Hour}); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"mean wait 0 s at most 150 s met", "33 s (-99.9%) within 3% of 53951 s MISSED", "published 3 of 3 jobs", "+0 s (B) no longer met",
		"mean wait 0 s at most 80 s met", "destroyed 0.00% at most 1.00% met", "0 of 2 over 10m none over met"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestRoomInAGuaranteeCountsWhatRunsAndWhatWaits(t *testing.T) {
	jobs, ledger := []job{}, &report.Ledger{}
	for _, j := range []struct {
		name, tenant string
		gpus         int
		from, until  model.Time
	}{
		{"first", "A", 8, 0, 50},
		{"rounded-up", "A", 9, 10, 30},
		{"behind-it", "A", 1, 20, 25},
		{"neighbour", "B", 8, 20, 90},
		{"as-it-ends", "A", 8, 30, 90},
		{"one-too-many", "A", 1, 30, 90},
	} {
		jobs = append(jobs, job{name: j.name, tenant: j.tenant, gpus: j.gpus})
		ledger.Add(&model.Event{Time: j.from, Job: j.name, State: model.Pending})
		ledger.Add(&model.Event{Time: j.until, Job: j.name, State: model.Succeeded})
	}
	var got []string
	for _, j := range (&trace{[]tenant{{"A", 2}, {"B", 1}}, jobs}).owed(ledger) {
		got = append(got, j.Name)
	}
	if want := []string{"first", "neighbour", "as-it-ends"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
