# Without its own low job the taker is within its guarantee, so it may also evict the borrower beside it.
policy: {minRuntime: 0s}
nodes: [{name: n, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 8}}, {name: guest}]
jobs:
  - {name: low, queue: owner, gpu: 4, priority: low}
  - {name: guest, queue: guest, gpu: 4}
  - {name: high, queue: owner, gpu: 8, priority: high, at: 10m}
until: 1h
expect: [{job: high, startsAt: 10m}, {evictions: 2}]
