# A platform of 100 GPUs. Serving, training and evaluation have weights 5, 3 and 1, and maxima of 50, 35 and 15.
# The maxima add up to the whole, so the weights decide only when a rack is lost: 72 GPUs split as 40, 24 and 8.
policy: {rebalance: true}
nodes:
  - {name: east, count: 18, gpu: 4, gpuModel: H100}
  - {name: west, count: 7, gpu: 4, gpuModel: H100}
queues:
  - {name: serving, weight: 5, max: {gpu: 50}}
  - {name: training, weight: 3, max: {gpu: 35}}
  - {name: evaluation, weight: 1, max: {gpu: 15}}
jobs:
  - {name: train, count: 40, queue: training, gpu: 1, runtime: 6h, stopTime: 40s, restoreTime: 2m}
  - {name: replica, count: 20, queue: serving, gpu: 1, runtime: 8h, stopTime: 5s}
  - {name: eval, count: 80, queue: evaluation, gpu: 1, runtime: 1h, at: 30m}
  - {name: peak, count: 40, queue: serving, gpu: 1, runtime: 4h, at: 1h, stopTime: 5s}
events:
  - {at: 2h, down: west}
  - {at: 3h, up: west}
expect:
  # Training stops at its maximum, though GPUs are idle.
  - {at: 10m, gpus: {serving: 20, training: 35}}
  - {at: 10m, job: train-39, reason: queueMax}
  - {at: 70m, gpus: {serving: 50, training: 35, evaluation: 15}}
  - {at: 170m, gpus: {serving: 40, training: 24, evaluation: 8}}
  - {at: 190m, gpus: {serving: 50, training: 35, evaluation: 15}}
