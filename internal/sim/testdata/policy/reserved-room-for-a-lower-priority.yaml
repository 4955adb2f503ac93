# A job that the holder can evict in time may use its room.
policy: {reserveAfter: 0s}
nodes: [{name: n, count: 1, gpu: 8}]
until: 5h
jobs:
  - {name: a, gpu: 4, runtime: 1h, timeLimit: 1h}
  - {name: w, gpu: 8, at: 1m, runtime: 1h}
  - {name: s, gpu: 4, at: 10m, priority: low}
expect: [{job: s, startsAt: 10m}, {job: w, startsAt: 1h}]
