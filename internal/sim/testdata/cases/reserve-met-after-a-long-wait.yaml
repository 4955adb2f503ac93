# A reservation that is older than maxWait may be displaced, but not at the moment when its room has come free.
nodes: [{name: n, gpu: 8}]
queues: [{name: small}, {name: a}, {name: b}]
jobs:
  - {name: in-the-way, queue: small, gpu: 4, runtime: 3d, checkpoint: false}
  - {name: older, queue: a, gpu: 8, runtime: 1h, at: 1m}
  - {name: passer, queue: small, gpu: 1, runtime: 1m, at: 1h}
  - {name: younger, queue: b, gpu: 8, runtime: 1h, at: 2d}
expect:
  - {job: older, startsAt: 3d}
  - {job: younger, startsAt: 3d1h}
