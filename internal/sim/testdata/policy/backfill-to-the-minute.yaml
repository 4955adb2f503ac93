# A limit of 9h50m fits a gap of 9h58m.
policy: {reserveAfter: 0s}
nodes: [{name: n, count: 1, gpu: 8}]
until: 1d
jobs:
  - {name: a, gpu: 4, runtime: 10h, timeLimit: 10h}
  - {name: w, gpu: 8, at: 1m, runtime: 1h}
  - {name: s, gpu: 4, at: 2m, timeLimit: 9h50m, runtime: 1h}
expect: [{job: s, startsAt: 2m}, {job: w, startsAt: 10h}]
