# The default queue is fair among its users with no set-up.
nodes: [{name: n, gpu: 4}]
jobs:
  - {name: flood, count: 40, user: u1, gpu: 1, runtime: 10m}
  - {name: one, count: 2, user: u2, gpu: 1, runtime: 10m, at: 1m}
expect: [{job: one-0, startsAt: 10m}, {job: one-1, startsAt: 10m}]
