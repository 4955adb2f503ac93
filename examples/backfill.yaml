# A gang needs both nodes, and reserves them. A job that will be done in time uses the gap;
# one that might delay the gang waits.
policy: {reserveAfter: 5m}
nodes: [{name: n, count: 2, gpu: 8}]
jobs:
  - {name: tune, gpu: 8, runtime: 2h, timeLimit: 2h}
  - {name: pretrain, workers: 2, gpu: 8, runtime: 6h, timeLimit: 8h, at: 10m}
  - {name: overnight, gpu: 2, runtime: 9h, timeLimit: 12h, at: 20m}
  - {name: test, gpu: 2, runtime: 20m, timeLimit: 30m, at: 30m}
expect:
  - {job: test, startsAt: 30m}
  - {job: pretrain, startsAt: 2h}
  - {job: overnight, startsAt: 8h}
  - {evictions: 0}
