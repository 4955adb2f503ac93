# Small jobs that cannot be evicted wait their turn, so that a large one gets the guarantee.
nodes: [{name: n, count: 1, gpu: 16}]
queues: [{name: a, guarantee: {gpu: 4}}, {name: g, guarantee: {gpu: 12}}]
until: 2h
jobs:
  - {name: s, queue: a, gpu: 1, count: 60, every: 2m, runtime: 6m, preemptible: false}
  - {name: w, queue: a, gpu: 4, at: 5m, runtime: 10m, preemptible: false}
expect: [{job: w, startsBy: 1h}]
