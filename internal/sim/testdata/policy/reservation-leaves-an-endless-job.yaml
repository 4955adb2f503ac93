# The node that looked nearest to empty never empties, so the reservation moves to the one that does.
nodes: [{name: n, count: 2, gpu: 8}]
queues: [{name: small}, {name: large}]
jobs:
  - {name: endless, queue: small, gpu: 1}
  - {name: stream, count: 1000, every: 2m, queue: small, gpu: 1, runtime: 28m}
  - {name: whole, queue: large, gpu: 8, runtime: 10m, at: 30m}
until: 1d
expect: [{job: whole, startsBy: 12h}]
