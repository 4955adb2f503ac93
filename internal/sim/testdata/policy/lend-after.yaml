# The gang waits on a job with no time limit. Its idle room is lent after lendAfter, and taken back when it can start.
policy: {reserveAfter: 0s, lendAfter: 1h}
nodes: [{name: n, count: 2, gpu: 8}]
queues: [{name: a}, {name: b}]
jobs:
  - {name: blocker, queue: a, gpu: 8, runtime: 3h}
  - {name: gang, queue: a, workers: 2, gpu: 8, runtime: 1h, at: 1m}
  - {name: small, queue: b, gpu: 1, runtime: 10h, at: 2m}
expect:
  - {at: 30m, job: small, reason: reserved}
  - {job: small, startsAt: 61m, evictions: 1, ends: Succeeded}
  - {job: gang, startsAt: 3h}
