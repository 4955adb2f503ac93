# A lower tier under a higher one's backlog starts one job in each maxWait. A weight of 0 starts none.
policy: {maxWait: 2h, minRuntime: 1h}
nodes: [{name: n, gpu: 1}]
queues: [{name: top, tier: 1}, {name: under}, {name: idle, weight: 0}]
jobs:
  - {name: top, count: 60, queue: top, gpu: 1, runtime: 10m}
  - {name: under, count: 5, queue: under, gpu: 1, runtime: 10m}
  - {name: idle, queue: idle, gpu: 1, runtime: 10m}
expect:
  - {job: under-0, startsAt: 2h}
  - {job: under-1, startsAt: 4h}
  - {job: idle, startsAt: 650m}
