# Ten nodes hold movable jobs that fit nowhere else. The eleventh is cleared.
policy: {minRuntime: 0s}
nodes: [{name: n, count: 10, gpu: 8}, {name: z, gpu: 8, labels: {k: z}}]
until: 5h
jobs:
  - {name: f, gpu: 8, runtime: 5m, selector: {k: z}}
  - {name: big, gpu: 5, count: 10, movable: true, at: 1s}
  - {name: f2, gpu: 3, count: 10, runtime: 7m, at: 2s}
  - {name: s, gpu: 3, count: 2, movable: true, at: 6m}
  - {name: w, gpu: 8, at: 10m}
expect: [{job: w, startsAt: 10m}]
