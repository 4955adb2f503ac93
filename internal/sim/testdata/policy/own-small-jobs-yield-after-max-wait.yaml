# Each small job is within the guarantee and may pass the reservation, until the large one has waited maxWait.
policy: {maxWait: 3h, lendAfter: never}
nodes: [{name: n, gpu: 8}]
queues: [{name: q, guarantee: {gpu: 6}}, {name: idle, guarantee: {gpu: 2}}]
jobs:
  - {name: stream, count: 200, every: 5m, queue: q, gpu: 1, runtime: 20m}
  - {name: large, queue: q, gpu: 8, runtime: 10m, at: 6m}
expect: [{job: large, startsBy: 3h30m}]
