# A guarantee set for an hour is reclaimed at once, and lent again when it lapses.
policy: {minRuntime: 0s, rebalance: false}
nodes: [{name: n, gpu: 4}]
queues: [{name: launch}, {name: other}]
jobs:
  - {name: other, count: 4, queue: other, gpu: 1}
  - {name: first, queue: launch, gpu: 2, at: 5m, runtime: 30m}
  - {name: late, queue: launch, gpu: 2, at: 2h}
events: [{at: 10m, queue: launch, set: {guarantee: {gpu: 2}}, for: 1h}]
until: 3h
expect:
  - {job: first, startsAt: 10m}
  - {at: 3h, gpus: {launch: 0, other: 4}}
  - {evictions: 2}
