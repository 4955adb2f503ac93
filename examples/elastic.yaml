# An elastic job fills the idle GPUs. It gives up only the workers that the owner needs, and grows back.
nodes: [{name: n, gpu: 8}]
queues:
  - {name: serving, guarantee: {gpu: 4}}
  - {name: batch}
jobs:
  - {name: sweep, queue: batch, workers: 8, minWorkers: 2, gpu: 1, runtime: 3h}
  - {name: peak, queue: serving, gpu: 4, runtime: 1h, at: 1h}
expect:
  - {at: 90m, gpus: {serving: 4, batch: 4}}
  - {at: 2h, gpus: {batch: 8}}
  # An hour at half speed costs it half an hour.
  - {job: sweep, endsAt: 3h30m, evictions: 1}
