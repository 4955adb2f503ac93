# The upper half of the card holds three small slices, and the lower half four.
policy: {minRuntime: 0s}
nodes: [{name: n, gpu: 1, gpuModel: A100, cardMemory: 80Gi, mig: dynamic}]
queues: [{name: o, guarantee: {gpu: 1}}, {name: g}]
until: 5h
jobs:
  - {name: s, queue: g, mig: 1g.10gb, count: 7}
  - {name: b, queue: o, mig: 3g.40gb, at: 10m}
expect: [{at: 1m, running: {g: 7}}, {job: b, startsAt: 10m}, {evictions: 3}]
