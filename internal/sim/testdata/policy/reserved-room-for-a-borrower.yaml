# A guaranteed holder lends its room, since it can take it back.
policy: {minRuntime: 0s}
nodes: [{name: x, gpu: 8, labels: {at: x}}, {name: y, gpu: 8, labels: {at: y}}]
queues: [{name: o, guarantee: {gpu: 8}}, {name: p, guarantee: {gpu: 8}}, {name: g}]
until: 5h
jobs:
  - {name: a, queue: p, gpu: 4, runtime: 5h, timeLimit: 5h, selector: {at: x}}
  - {name: b, queue: p, gpu: 4, runtime: 4h, timeLimit: 4h, selector: {at: y}, at: 2s}
  - {name: w, queue: o, gpu: 8, at: 5m, runtime: 1h}
  - {name: s, queue: g, gpu: 4, at: 10m, count: 2}
expect: [{at: 11m, gpus: {g: 8}}, {job: w, startsBy: 241m}]
