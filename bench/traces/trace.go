package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"allot.dev/allot/internal/config"
	"allot.dev/allot/internal/model"
)

const gpusPerNode = 8

// trace is the tenants and jobs of a production cluster.
type trace struct {
	tenants []tenant
	jobs    []job
}

type tenant struct {
	name  string
	nodes int
}

type job struct {
	name, tenant, user string
	gpus               int
	at, runtime        model.Duration
	// published is its wait under strict FIFO in the simulator that the trace comes from, if there is one.
	published model.Duration
}

// shape makes a job of more than a node's GPUs a gang of whole nodes.
func (j *job) shape() (workers, gpusEach int) {
	return nodesFor(j.gpus), min(j.gpus, gpusPerNode)
}

func nodesFor(gpus int) int { return (gpus + gpusPerNode - 1) / gpusPerNode }

// order sorts the jobs by arrival, keeping the order of the file within a second, and starts the clock at the first.
func (t *trace) order() {
	slices.SortStableFunc(t.jobs, func(a, b job) int { return cmp.Compare(a.at, b.at) })
	for i := len(t.jobs) - 1; i >= 0; i-- {
		t.jobs[i].at -= t.jobs[0].at
	}
}

func (t *trace) nodes() (count int) {
	for _, tenant := range t.tenants {
		count += tenant.nodes
	}
	return count
}

// scenario writes the trace as allot sim takes it.
func (t *trace) scenario() []byte {
	b := &bytes.Buffer{}
	fmt.Fprintf(b, "nodes: [{name: n, count: %d, gpu: %d}]\nqueues:\n", t.nodes(), gpusPerNode)
	for _, tenant := range t.tenants {
		fmt.Fprintf(b, "  - {name: %q, guarantee: {gpu: %d}, weight: %d}\n", tenant.name, tenant.nodes*gpusPerNode, tenant.nodes)
	}
	b.WriteString("jobs:\n")
	for _, j := range t.jobs {
		workers, gpus := j.shape()
		fmt.Fprintf(b, "  - {name: %q, queue: %q, user: %q, workers: %d, gpu: %d, at: %s, runtime: %s, stopTime: 30s, restoreTime: 60s}\n",
			j.name, j.tenant, j.user, workers, gpus, j.at, j.runtime)
	}
	return b.Bytes()
}

// load reads the scenario back, as allot sim would. policy is YAML to lay over the default policy.
func (t *trace) load(name, policy string) (*config.File, error) {
	return config.Parse(name+".yaml", append(t.scenario(), "policy: {"+policy+"}\n"...))
}
