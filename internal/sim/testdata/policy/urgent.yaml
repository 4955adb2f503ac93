# An urgent queue does not wait for a lower tier's minRuntime, but does for its own tier's.
policy: {minRuntime: 1h}
nodes: [{name: n, gpu: 4}]
queues: [{name: serving, tier: 1, urgent: true, guarantee: {gpu: 4}}, {name: peer, tier: 1}, {name: batch}]
jobs:
  - {name: batch, queue: batch, gpu: 2, stopTime: 20s}
  - {name: peer, queue: peer, gpu: 2}
  - {name: api, count: 2, queue: serving, gpu: 2, at: 1m}
until: 2h
expect: [{job: api-0, startsAt: 1m20s}, {job: api-1, startsAt: 1h}]
