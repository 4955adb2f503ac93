# Dominant resource fairness. Training is short of GPUs and analytics of CPUs, so each gets the same share of
# the resource that it needs most: two thirds. Until analytics arrives, training has every GPU.
nodes: [{name: n, gpu: 12, cpu: 72}]
queues: [{name: training}, {name: analytics}]
jobs:
  - {name: train, count: 48, queue: training, gpu: 1, cpu: 3, runtime: 30m, every: 1m}
  - {name: etl, count: 16, queue: analytics, gpu: 1, cpu: 12, runtime: 30m, at: 20m}
expect:
  - {at: 15m, gpus: {training: 12}}
  # 8 of 12 GPUs, and 4 × 12 of 72 CPUs.
  - {at: 50m, running: {training: 8, analytics: 4}}
  - {evictions: 0}
