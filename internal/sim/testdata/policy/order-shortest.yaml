# Short limits go first, until the long job has aged: 7h is three doublings of aging.per, against 10 minutes.
nodes: [{name: n, gpu: 1}]
queues: [{name: q, order: shortest}]
jobs:
  - {name: long, queue: q, gpu: 1, runtime: 10m, timeLimit: 7h}
  - {name: short, count: 60, every: 10m, queue: q, gpu: 1, runtime: 10m, timeLimit: 10m}
expect: [{job: short-0, startsAt: 0s}, {job: long, startsAt: 170m}]
