# The newest borrowers are in different racks, but the gang clears a single one.
policy: {minRuntime: 0s, topology: [rack]}
nodes:
  - {name: a, count: 2, gpu: 8, labels: {rack: a}}
  - {name: b, count: 2, gpu: 8, labels: {rack: b}}
queues: [{name: owner, guarantee: {gpu: 16}}, {name: in-a}, {name: in-b}]
jobs:
  - {name: a, count: 2, every: 2m, queue: in-a, gpu: 8, selector: {rack: a}}
  - {name: b, count: 2, every: 2m, queue: in-b, gpu: 8, selector: {rack: b}, at: 1m}
  - {name: gang, queue: owner, workers: 2, gpu: 8, at: 10m}
until: 1h
expect: [{at: 11m, gpus: {owner: 16, in-a: 16, in-b: 0}}]
