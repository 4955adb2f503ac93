# The holder's queue has the larger share, but a whole node that comes free is not broken up while it waits for another.
policy: {reserveAfter: 0s}
nodes: [{name: n, count: 3, gpu: 8}]
queues: [{name: rich}, {name: poor}]
jobs:
  - {name: endless, queue: rich, gpu: 8}
  - {name: early, queue: poor, gpu: 8, runtime: 20m}
  - {name: slow, queue: poor, gpu: 4, runtime: 10h, at: 10m}
  - {name: large, queue: rich, gpu: 8, runtime: 1h, at: 11m}
  - {name: small, count: 12, queue: poor, gpu: 1, runtime: 10h, at: 12m}
until: 2h
expect: [{job: large, startsAt: 20m}]
