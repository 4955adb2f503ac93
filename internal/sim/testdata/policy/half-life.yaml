# The team that had the cluster all day goes last.
policy: {halfLife: 6h}
nodes: [{name: n, gpu: 8}]
queues: [{name: heavy}, {name: light}]
jobs:
  - {name: day, queue: heavy, gpu: 8, runtime: 24h}
  - {name: heavy, count: 8, queue: heavy, gpu: 1, at: 23h50m}
  - {name: light, count: 8, queue: light, gpu: 1, at: 23h55m}
until: 25h
expect: [{at: 24h1m, gpus: {heavy: 0, light: 8}}]
