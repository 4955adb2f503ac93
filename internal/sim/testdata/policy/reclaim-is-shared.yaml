# Equal borrowers pay by their queue's surplus, not by who came last.
policy: {minRuntime: 0s}
nodes: [{name: n, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 4}}, {name: a}, {name: b}]
jobs:
  - {name: a, count: 4, queue: a, gpu: 1}
  - {name: b, count: 4, queue: b, gpu: 1, at: 1m}
  - {name: own, count: 4, queue: owner, gpu: 1, at: 10m}
until: 1h
expect: [{at: 11m, gpus: {a: 2, b: 2, owner: 4}}]
