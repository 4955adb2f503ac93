# The cluster has room, but the department's max does not: the owner reclaims from its sibling.
policy: {minRuntime: 0s}
nodes: [{name: n, count: 4, gpu: 8}]
queues:
  - {name: dept, max: {gpu: 8}, queues: [{name: a, guarantee: {gpu: 4}}, {name: b, guarantee: {gpu: 4}}]}
jobs:
  - {name: b, count: 8, queue: dept/b, gpu: 1, stopTime: 10s}
  - {name: a, queue: dept/a, gpu: 3, at: 10m}
until: 1h
expect:
  - {job: a, startsAt: 10m10s}
  - {evictions: 3}
