# Nodes are free, but a stream of small jobs would keep the queue's max from ever having room for the large one.
nodes: [{name: n, count: 4, gpu: 8}]
queues: [{name: q, max: {gpu: 8}}]
jobs:
  - {name: stream, count: 200, every: 5m, queue: q, gpu: 1, runtime: 20m}
  - {name: large, queue: q, gpu: 8, runtime: 10m, at: 6m}
expect: [{job: large, startsBy: 1h}, {evictions: 0}]
