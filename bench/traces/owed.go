package main

import (
	"cmp"
	"slices"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/report"
)

// owed returns the jobs that arrived with room in their guarantee: the GPUs that their queue's jobs held or
// waited for, with their own, were within it. A job that ends in the instant of an arrival has made room for it.
func (t *trace) owed(ledger *report.Ledger) (owed []*report.Job) {
	type present struct {
		ends model.Time
		gpus int
	}
	room, soonestFirst := map[string]int{}, map[string][]present{}
	for _, tenant := range t.tenants {
		room[tenant.name] = tenant.nodes * gpusPerNode
	}
	for _, j := range t.jobs {
		life, others := ledger.Job(model.JobID(j.name)), soonestFirst[j.tenant]
		for ; len(others) > 0 && others[0].ends <= life.Submitted; others = others[1:] {
			room[j.tenant] += others[0].gpus
		}
		workers, gpusEach := j.shape()
		if room[j.tenant] -= workers * gpusEach; room[j.tenant] >= 0 {
			owed = append(owed, life)
		}
		at, _ := slices.BinarySearchFunc(others, life.Ended, func(p present, ends model.Time) int { return cmp.Compare(p.ends, ends) })
		soonestFirst[j.tenant] = slices.Insert(others, at, present{life.Ended, workers * gpusEach})
	}
	return owed
}

// untilStart is how long a job waited for its first start, or until the end if it had none.
func untilStart(j *report.Job, end model.Time) model.Duration {
	return min(j.Started, end).Sub(j.Submitted)
}
