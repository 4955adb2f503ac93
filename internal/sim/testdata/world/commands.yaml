# Suspend, resume, change and cancel reach the engine, and a cancelled job takes its time to stop.
nodes: [{name: n, gpu: 1}]
jobs:
  - {name: first, gpu: 1, runtime: 1h, stopTime: 10s}
  - {name: second, gpu: 1, at: 1m}
  - {name: third, gpu: 1, at: 2m, stopTime: never}
events:
  - {at: 3m, change: third, set: {priority: 110}}
  - {at: 4m, suspend: first}
  - {at: 10m, cancel: second}
  - {at: 20m, cancel: third}
  - {at: 30m, resume: first}
expect:
  - {at: 25m, job: first, reason: suspended}
  - {job: second, endsAt: 10m, ends: Cancelled}
  - {job: third, startsAt: 4m10s, endsAt: 21m, ends: Cancelled}
  - {job: first, endsAt: 86m, evictions: 0}
