# A guaranteed holder lends its room, since it can take it back.
policy: {minRuntime: 0s}
nodes: [{name: n, count: 2, gpu: 8}]
queues: [{name: o, guarantee: {gpu: 8}}, {name: p, guarantee: {gpu: 8}}, {name: g}]
until: 5h
jobs:
  - {name: a, queue: p, gpu: 4, runtime: 5h, timeLimit: 5h}
  - {name: f, queue: o, gpu: 4, runtime: 1m, at: 1s}
  - {name: b, queue: p, gpu: 4, runtime: 4h, timeLimit: 4h, at: 2s}
  - {name: w, queue: o, gpu: 8, at: 5m, runtime: 1h}
  - {name: s, queue: g, gpu: 4, at: 10m, count: 2}
expect: [{at: 11m, gpus: {g: 8}}, {job: w, startsBy: 241m}]
