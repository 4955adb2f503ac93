# An occupant, a cordon and a timed override each hold a job back until they end.
nodes: [{name: a, gpu: 2, gpuModel: A}, {name: b, gpu: 1, gpuModel: B}, {name: c, gpu: 1, gpuModel: C}]
queues: [{name: open}, {name: closed}]
jobs:
  - {name: crowded, queue: open, gpu: 2, gpuModel: A, runtime: 1m}
  - {name: fenced, queue: open, gpu: 1, gpuModel: B, runtime: 1m}
  - {name: paused, queue: closed, gpu: 1, gpuModel: C, runtime: 1m}
events:
  - {occupy: a, gpus: [1], for: 10m}
  - {at: 5m, occupy: a, resources: {gpu: 1}}
  - {at: 15m, vacate: a}
  - {cordon: b}
  - {at: 20m, uncordon: b}
  - {queue: closed, set: {paused: true}, for: 30d}
expect:
  - {job: crowded, startsAt: 15m}
  - {job: fenced, startsAt: 20m}
  - {job: paused, startsAt: 30d}
