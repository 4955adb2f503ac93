# A job that takes any model reclaims the one that its queue is guaranteed.
policy: {minRuntime: 0s}
nodes: [{name: a, gpu: 4, gpuModel: A100}, {name: h, gpu: 4, gpuModel: H100}]
queues: [{name: owner, guarantee: {gpu/H100: 4}}, {name: guest}]
jobs:
  - {name: on-h, queue: guest, gpu: 4, gpuModel: H100}
  - {name: on-a, queue: guest, gpu: 4, gpuModel: A100, at: 1m}
  - {name: wants-a, queue: owner, gpu: 4, gpuModel: A100, at: 5m}
  - {name: any, queue: owner, gpu: 4, at: 10m}
until: 1h
expect:
  - {job: any, startsAt: 10m}
  - {job: on-h, evictions: 1}
  - {job: on-a, evictions: 0}
