# Of three equal borrowers, the one that checkpoints goes, though it is the oldest.
policy: {minRuntime: 0s}
nodes: [{name: n, gpu: 3}]
queues: [{name: owner, guarantee: {gpu: 1}}, {name: guest}]
jobs:
  - {name: saves, queue: guest, gpu: 1}
  - {name: forgets, count: 2, queue: guest, gpu: 1, checkpoint: false, at: 1m}
  - {name: own, queue: owner, gpu: 1, at: 1h}
until: 2h
expect: [{job: saves, evictions: 1}, {evictions: 1}]
