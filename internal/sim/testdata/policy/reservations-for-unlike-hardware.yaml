# A reservation of H100s that are days off does not keep an A100 job of the same leaf from reserving.
nodes: [{name: h, gpu: 8, gpuModel: H100}, {name: a, gpu: 8, gpuModel: A100}]
until: 2h
jobs:
  - {name: x, gpu: 4, gpuModel: H100, runtime: 10d, timeLimit: 10d}
  - {name: w1, gpu: 8, gpuModel: H100, at: 1m}
  - {name: y, gpu: 4, gpuModel: H100, at: 32m}
  - {name: s, gpu: 1, gpuModel: A100, count: 60, every: 2m, runtime: 10m}
  - {name: w2, gpu: 8, gpuModel: A100, at: 5m, runtime: 10m}
expect: [{job: w2, startsBy: 1h}]
