# Nothing passes the head, though it would fit.
nodes: [{name: n, gpu: 4}]
queues: [{name: q, order: strict}]
jobs:
  - {name: first, queue: q, gpu: 2, runtime: 10m}
  - {name: head, queue: q, gpu: 4, runtime: 10m}
  - {name: small, queue: q, gpu: 1, runtime: 10m}
expect: [{at: 5m, job: small, reason: strictOrder}, {job: small, startsAt: 20m}]
