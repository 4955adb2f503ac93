# A university's centre. Groups that bought nodes are in the upper tier, and everyone else uses what they leave idle.
# No job may run for more than 7 days, and no user may run more than 20 jobs at once.
nodes: [{name: gpu, count: 6, gpu: 8, gpuModel: A100}]
queues:
  - name: campus
    maxTimeLimit: 7d
    defaultTimeLimit: 2d
    maxRunningPerUser: 20
    order: fair
    queues:
      - {name: physics, tier: 1, guarantee: {gpu: 16}}
      - {name: biology, tier: 1, guarantee: {gpu: 16}}
      - {name: open, guarantee: {gpu: 8}}
jobs:
  - {name: sweep, count: 60, queue: campus/open, user: student-1, gpu: 1, runtime: 20h, stopTime: 30s}
  - {name: thesis, count: 10, queue: campus/open, user: student-2, gpu: 2, runtime: 30h, at: 2h, stopTime: 30s}
  - {name: lattice, queue: campus/physics, user: physicist, workers: 3, gpu: 8, runtime: 1d, at: 12h}
  - {name: fold, count: 4, queue: campus/biology, user: biologist, gpu: 4, runtime: 10h, at: 18h}
  - {name: month-long, queue: campus/open, user: student-2, gpu: 1, timeLimit: 30d, at: 1d}
  - {name: runaway, queue: campus/biology, user: biologist, gpu: 1, timeLimit: 7d, at: 30h}
expect:
  # One user gets 20 GPUs, though 48 are free.
  - {at: 1h, running: {campus/open: 20}}
  - {at: 1h, job: sweep-20, reason: userLimit}
  # The upper tier takes more than its guarantee, but leaves the open queue its own.
  - {job: lattice, startsBy: 12h1m}
  - {at: 19h, gpus: {campus/physics: 24, campus/biology: 16, campus/open: 8}}
  - {job: month-long, ends: Rejected}
  - {job: runaway, ends: Failed, endsBy: 8d7h}
