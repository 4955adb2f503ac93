# A gang that loses a node keeps its work only with a checkpoint. Neither loss is an eviction.
nodes: [{name: a, count: 2, gpu: 1, gpuModel: A}, {name: b, count: 2, gpu: 1, gpuModel: B}]
jobs:
  - {name: saves, workers: 2, gpu: 1, gpuModel: A, runtime: 1h, stopTime: 20s, restoreTime: 1m}
  - {name: forgets, workers: 2, gpu: 1, gpuModel: B, runtime: 1h, checkpoint: false}
events:
  - {at: 10m, down: a-0}
  - {at: 10m, down: b}
  - {at: 20m, up: a-0}
  - {at: 20m, up: b}
expect:
  - {at: 10m10s, gpus: {default: 1}}
  - {job: saves, endsAt: 71m}
  - {job: forgets, endsAt: 80m}
  - {evictions: 0}
