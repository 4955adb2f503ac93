# Inside a queue, an urgent job evicts only as much as it needs, lowest priority first. The victim keeps its
# place in line, ahead of a job that came later.
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: train, gpu: 4, runtime: 3h}
  - {name: sweep, gpu: 4, runtime: 3h, priority: low, stopTime: 30s}
  - {name: later, gpu: 4, runtime: 1h, priority: low, at: 30m}
  - {name: hotfix, gpu: 4, runtime: 20m, priority: high, at: 1h}
expect:
  - {job: hotfix, startsAt: 1h30s}
  - {job: train, evictions: 0}
  - {job: sweep, evictions: 1, endsAt: 3h20m30s}
  - {job: later, startsAt: 3h}
