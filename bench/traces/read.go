package main

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"time"

	"allot.dev/allot/bench/internal/table"
	"allot.dev/allot/internal/model"
)

func seconds(r *table.Row, column string) model.Duration {
	return model.Duration(math.Round(r.Number(column) * float64(model.Second)))
}

// readVenus reads SenseTime's Venus cluster, with the times of submission multiplied by pace and cut to a multiple of grain.
func readVenus(dir string, pace float64, grain model.Duration) (*trace, error) {
	dir = filepath.Join(dir, "helios-venus")
	t := &trace{}
	err := table.Read(filepath.Join(dir, "vc_config.csv"), func(r *table.Row) {
		t.tenants = append(t.tenants, tenant{r.Text(""), int(r.Number("num"))})
	})
	if err != nil {
		return nil, err
	}
	for _, tenant := range t.tenants {
		err := table.Read(filepath.Join(dir, "fifo_consolidate_"+tenant.name+"_log.csv.gz"), func(r *table.Row) {
			t.jobs = append(t.jobs, job{
				name: r.Text("job_id"), tenant: tenant.name, user: r.Text("user"), gpus: int(r.Number("gpu_num")),
				at:      model.Duration(math.Round(float64(seconds(r, "submit_time"))*pace)) / grain * grain,
				runtime: seconds(r, "duration"), published: seconds(r, "queue"),
			})
		})
		if err != nil {
			return nil, err
		}
	}
	t.order()
	return t, nil
}

// readPhilly reads October and November 2017 of Microsoft's Philly cluster. The trace gives no tenant's size,
// so each owns what would keep it 85% busy, or its largest job if that is more.
func readPhilly(dir string) (*trace, error) {
	const fewestJobs, load = 100, 0.85
	from := time.Date(2017, time.October, 1, 0, 0, 0, 0, time.UTC)
	period := from.AddDate(0, 2, 0).Sub(from)
	var all []job
	line := 1
	err := table.Read(filepath.Join(dir, "philly", "philly.csv.gz"), func(r *table.Row) {
		line++
		submitted, err := time.Parse(time.DateTime, r.Text("timestamp"))
		if at := submitted.Sub(from); err != nil {
			r.Err = err
		} else if at >= 0 && at < period {
			all = append(all, job{
				name: fmt.Sprint("row-", line), tenant: r.Text("cluster"), gpus: int(r.Number("num_gpus")),
				at: model.Duration(at.Milliseconds()), runtime: seconds(r, "duration"),
			})
		}
	})
	if err != nil {
		return nil, err
	}
	counts, largest, gpuSeconds := map[string]int{}, map[string]int{}, map[string]float64{}
	for _, j := range all {
		counts[j.tenant]++
		largest[j.tenant] = max(largest[j.tenant], j.gpus)
		gpuSeconds[j.tenant] += float64(j.gpus) * j.runtime.Seconds()
	}
	t := &trace{jobs: slices.DeleteFunc(all, func(j job) bool { return counts[j.tenant] < fewestJobs })}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if counts[name] >= fewestJobs {
			demand := int(math.Ceil(gpuSeconds[name] / period.Seconds() / load))
			t.tenants = append(t.tenants, tenant{name, nodesFor(max(demand, largest[name]))})
		}
	}
	t.order()
	return t, nil
}
