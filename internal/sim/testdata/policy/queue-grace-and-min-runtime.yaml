# The victim's own queue sets how long it is safe, and how long it has to leave.
nodes: [{name: n, gpu: 1}]
queues: [{name: owner, guarantee: {gpu: 1}}, {name: guest, minRuntime: 20m, grace: 5m}]
jobs:
  - {name: guest, queue: guest, gpu: 1, stopTime: 1h}
  - {name: own, queue: owner, gpu: 1, at: 1m}
until: 1h
expect: [{at: 2m, job: own, reason: minRuntime}, {job: own, startsAt: 25m}]
