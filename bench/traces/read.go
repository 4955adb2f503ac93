package main

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"allot.dev/allot/internal/model"
)

// row is one line of a table. Its first fault stays in err.
type row struct {
	header, cells []string
	err           error
}

func (r *row) text(column string) string {
	i := slices.Index(r.header, column)
	if i < 0 {
		r.err = fmt.Errorf("there is no column %q", column)
		return ""
	}
	return r.cells[i]
}

func (r *row) number(column string) float64 {
	number, err := strconv.ParseFloat(r.text(column), 64)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", column, err)
	}
	return number
}

func (r *row) seconds(column string) model.Duration {
	return model.Duration(math.Round(r.number(column) * float64(model.Second)))
}

func readTable(path string, visit func(*row)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	lines, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for i := 1; i < len(lines); i++ {
		r := row{header: lines[0], cells: lines[i]}
		if visit(&r); r.err != nil {
			return fmt.Errorf("%s:%d: %w", path, i+1, r.err)
		}
	}
	return nil
}

// readVenus reads SenseTime's Venus cluster, with the times of submission multiplied by pace.
func readVenus(dir string, pace float64) (*trace, error) {
	dir = filepath.Join(dir, "helios-venus")
	t := &trace{}
	err := readTable(filepath.Join(dir, "vc_config.csv"), func(r *row) {
		t.tenants = append(t.tenants, tenant{r.text(""), int(r.number("num"))})
	})
	if err != nil {
		return nil, err
	}
	for _, tenant := range t.tenants {
		err := readTable(filepath.Join(dir, "fifo_consolidate_"+tenant.name+"_log.csv.gz"), func(r *row) {
			t.jobs = append(t.jobs, job{
				name: r.text("job_id"), tenant: tenant.name, user: r.text("user"), gpus: int(r.number("gpu_num")),
				at: model.Duration(math.Round(float64(r.seconds("submit_time")) * pace)), runtime: r.seconds("duration"), published: r.seconds("queue"),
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
	err := readTable(filepath.Join(dir, "philly", "philly.csv.gz"), func(r *row) {
		line++
		submitted, err := time.Parse(time.DateTime, r.text("timestamp"))
		if at := submitted.Sub(from); err != nil {
			r.err = err
		} else if at >= 0 && at < period {
			all = append(all, job{
				name: fmt.Sprint("row-", line), tenant: r.text("cluster"), gpus: int(r.number("num_gpus")),
				at: model.Duration(at.Milliseconds()), runtime: r.seconds("duration"),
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
