package config

import (
	"testing"

	"allot.dev/allot/internal/model"
	"allot.dev/allot/internal/resource"
)

const (
	nodeReport = `{"nodeId":"gpu-node-03","allocatable":{"cpu":"64","memory":"512Gi","gpu":"8","gpuMemory":"640Gi","storage":"10Ti"},
 "topology":{"numaZones":2,"gpuToNuma":[0,0,1,1,0,0,1,1],"gpuToGpuLinks":"nvlink-4x25gbps"}}`
	jobRequest = `{"jobId":"job-001","resources":{"cpu":"16","memory":"128Gi","gpu":"4","gpuMemory":"320Gi","storage":"2Ti",
 "constraints":{"gpuModel":"A100","gpuTopology":"same-node","storageClass":"high-throughput"}}}`
)

func TestNodeReport(t *testing.T) {
	node, err := ParseNode([]byte(nodeReport))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "gpu-node-03", node.Name)
	equal(t, resource.List{"cpu": 64_000, "memory": 512 * gi, "storage": 10240 * gi}, node.Capacity)
	zero, one := model.Card{Memory: 80 * gi}, model.Card{Memory: 80 * gi, NUMA: 1}
	equal(t, []model.Card{zero, zero, one, one, zero, zero, one, one}, node.Cards)
	equal(t, []model.Link{"NV4", "X", "NV4", "NV4", "NV4", "NV4", "NV4", "NV4"}, node.Links[1])
	equal(t, 2, node.NUMAZones)
}

func TestReportsAndRequestsAreEntriesAndWholeFiles(t *testing.T) {
	node, _ := ParseNode([]byte(nodeReport))
	for name, text := range map[string]string{
		"entries":   "nodes:\n- " + nodeReport + "\njobs:\n- " + jobRequest,
		"in a row":  nodeReport + "\n" + jobRequest,
		"an array":  "[" + nodeReport + "," + jobRequest + "]",
		"documents": nodeReport + "\n---\n" + jobRequest,
	} {
		t.Run(name, func(t *testing.T) {
			file := parse(t, text)
			equal(t, []model.Node{node}, file.Nodes)
			equal(t, model.JobSpec{ID: "job-001", Name: "job-001", Within: model.WithinNode, Checkpoint: true, Groups: []model.Group{{Count: 1, Shape: model.Shape{
				Resources: resource.List{"cpu": 16_000, "memory": 128 * gi, "gpu": 4000, "gpuMemory": 320 * gi, "storage": 2048 * gi},
				Models:    []string{"A100"}, StorageClass: "high-throughput",
			}}}}, file.Jobs[0].Spec)
		})
	}
}

func TestFullNode(t *testing.T) {
	nodes := parse(t, `
nodes:
  - name: n
    gpu: 3
    gpuModel: A100
    cardMemory: 80Gi
    cpu: 64
    memory: 512Gi
    storageIops: 100k
    storageClass: nvme
    resources: {rdma: 2}
    labels: {rack: 7}
    reserved: {cpu: 4, memory: 8Gi, pinnedMemory: 16Gi, hugePages: 8Gi, cardMemory: 1Gi}
    excludeCards: 2
    mig: dynamic
    cards:
      - {gpus: 1, mig: [4g.40gb, 3g.40gb]}
      - {gpus: [2], gpuModel: T4, cardMemory: 16Gi, mig: off}
    topology: {gpuToNuma: [0, 0, 1], gpuToGpuLinks: [X NV12 SYS, NV12 X SYS, SYS SYS X]}
`).Nodes
	equal(t, []model.Node{{
		Name: "n", Labels: map[string]string{"rack": "7"}, StorageClass: "nvme", NUMAZones: 2,
		Capacity: resource.List{"cpu": 64_000, "memory": 512 * gi, "storageIops": 100_000, "rdma": 2},
		Reserved: resource.List{"cpu": 4000, "memory": 32 * gi},
		Cards: []model.Card{
			{Model: "A100", Memory: 80 * gi, ReservedMemory: gi, MIG: model.MIGDynamic},
			{Model: "A100", Memory: 80 * gi, ReservedMemory: gi, MIG: model.MIGFixed, Slices: []model.Slice{{Profile: "4g.40gb"}, {Profile: "3g.40gb", Start: 4}}},
			{Model: "T4", Memory: 16 * gi, ReservedMemory: gi, NUMA: 1, Out: model.CardExcluded},
		},
		Links: [][]model.Link{{"X", "NV12", "SYS"}, {"NV12", "X", "SYS"}, {"SYS", "SYS", "X"}},
	}}, nodes)
	equal(t, resource.List{
		"gpu": 2000, "gpu/A100": 2000, "gpuMemory": 158 * gi, "cpu": 60_000, "memory": 480 * gi, "storageIops": 100_000, "rdma": 2,
	}, Capacity(nodes))
}

func TestPCIeCardsOfTwoZonesAreFurtherApart(t *testing.T) {
	node := parse(t, "nodes: [{name: n, gpu: 4, topology: {numaZones: 2, gpuToGpuLinks: pcie}}]").Nodes[0]
	equal(t, []model.Link{"X", "PHB", "SYS", "SYS"}, node.Links[0])
}

func TestBadNodes(t *testing.T) {
	for fields, want := range map[string]string{
		"gpu: 1.5":       "whole cards",
		"gpuModel: A100": "describes GPUs but has none",
		"gpu: 2, gpuMemory: 80Gi, cardMemory: 80Gi":           "total of all cards",
		"cpu: 4, reserved: {cpu: 8}":                          "above the 4 that it has",
		"reserved: {hugePages: 1Gi}":                          "states no memory",
		"gpu: 1, reserved: {cardMemory: 1Gi}":                 "states no cardMemory",
		"gpu: 2, excludeCards: [2]":                           "there is no GPU 2",
		"gpu: 2, gpuModel: T4, mig: dynamic":                  "are not known",
		"gpu: 1, gpuModel: A100, mig: [9g.1gb]":               "1g.10gb",
		"gpu: 1, gpuModel: H100, mig: [4g.40gb, 4g.40gb]":     "mig takes",
		"gpu: 2, topology: {gpuToNuma: [0]}":                  "1 entries for 2 GPUs",
		"gpu: 2, topology: {numaZones: 1, gpuToNuma: [0, 1]}": "names zone 1",
		"gpu: 2, topology: {gpuToGpuLinks: string}":           "is unknown",
		"gpu: 2, topology: {gpuToGpuLinks: [X NV1, SYS X]}":   "the way back",
		"cpu: 4, allocatable: {cpu: 4}":                       "given twice",
	} {
		t.Run(fields, func(t *testing.T) {
			_, err := ParseNode([]byte("{name: n, " + fields + "}"))
			wantFaults(t, err, "1: "+want)
		})
	}
}
