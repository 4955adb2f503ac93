# Two gangs fit only one at a time, so they run in turn. The second holds none of the free node while it
# waits, and a small job uses that node meanwhile. When a node fails, the whole gang starts again elsewhere.
nodes: [{name: n, count: 3, gpu: 8}]
queues: [{name: nlp}, {name: vision}]
jobs:
  - {name: pretrain, queue: nlp, workers: 2, gpu: 8, runtime: 1h, timeLimit: 1h}
  - {name: diffusion, queue: vision, workers: 2, gpu: 8, runtime: 1h, at: 5m}
  - {name: probe, queue: nlp, gpu: 2, runtime: 20m, at: 10m}
events:
  - {at: 90m, down: n-0}
expect:
  - {at: 15m, gpus: {nlp: 18, vision: 0}}
  - {job: diffusion, startsAt: 1h, ends: Succeeded}
  - {at: 95m, gpus: {vision: 16}}
