# A job that cannot be evicted never borrows, and one that would have to is rejected.
nodes: [{name: n, gpu: 8}]
queues: [{name: a, guarantee: {gpu: 4}}, {name: b, guarantee: {gpu: 4}}]
jobs:
  - {name: pinned, count: 3, queue: a, gpu: 2, preemptible: false}
  - {name: huge, queue: a, gpu: 6, preemptible: false}
until: 1h
expect:
  - {at: 1h, gpus: {a: 4}}
  - {at: 1h, job: pinned-2, reason: needsGuarantee}
  - {job: huge, ends: Rejected}
