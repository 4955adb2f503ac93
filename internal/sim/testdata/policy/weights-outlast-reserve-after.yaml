# A backlog older than reserveAfter does not turn weights into turns.
nodes: [{name: n, gpu: 8}]
queues: [{name: a, weight: 3}, {name: b}]
jobs:
  - {name: a, count: 200, every: 1s, queue: a, gpu: 1, runtime: 17m}
  - {name: b, count: 200, every: 1s, queue: b, gpu: 1, runtime: 23m}
until: 6h
expect:
  - {at: 2h, gpus: {a: 6, b: 2}}
  - {at: 5h, gpus: {a: 6, b: 2}}
