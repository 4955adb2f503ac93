# The holder needs six cards, and four of them are those that it waits for. Two stay free for others.
policy: {reserveAfter: 0s}
nodes: [{name: n, count: 1, gpu: 8}]
until: 5h
jobs:
  - {name: a, gpu: 4, runtime: 1h, timeLimit: 1h}
  - {name: w, gpu: 6, at: 1m}
  - {name: s, gpu: 1, count: 4, at: 2m}
expect: [{job: w, startsAt: 1h}, {at: 3m, gpus: {default: 6}}]
