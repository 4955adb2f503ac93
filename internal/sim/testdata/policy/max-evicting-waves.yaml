# Eight victims, three at a time, take three graces.
policy: {minRuntime: 0s, maxEvicting: 3}
nodes: [{name: n, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 8}}, {name: guest}]
jobs:
  - {name: guest, count: 8, queue: guest, gpu: 1, stopTime: 1h}
  - {name: own, queue: owner, gpu: 8, at: 10m}
until: 1h
expect:
  - {at: 10m30s, job: own, reason: maxEvicting}
  - {at: 11m30s, gpus: {guest: 5}}
  - {job: own, startsAt: 13m}
  - {evictions: 8}
