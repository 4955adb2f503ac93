# Each injected fault delays a job, and none loses it. A restart of the engine changes nothing.
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: refused, gpu: 1, runtime: 10m}
  - {name: lost, gpu: 1, runtime: 10m}
  - {name: elastic, workers: 2, minWorkers: 1, gpu: 1, runtime: 10m}
  - {name: stuck, gpu: 1}
  - {name: stubborn, gpu: 1}
events:
  - {inject: startRefused, job: refused}
  - {inject: actionLost, job: lost}
  - {inject: stuck, job: stuck, for: 1h}
  - {inject: stopRefused, job: stubborn}
  - {at: 1m, inject: workerLost, job: elastic}
  - {at: 2m, cancel: stuck}
  - {at: 2m, cancel: stubborn}
  - {at: 5m, restart: true}
expect:
  - {at: 0s, running: {default: 3}}
  - {at: 2m, running: {default: 5}}
  - {job: refused, endsAt: 10m1s, ends: Succeeded}
  - {job: lost, endsAt: 10m1s, ends: Succeeded}
  - {job: elastic, endsBy: 11m, ends: Succeeded}
  - {job: stuck, endsAt: 63m, ends: Cancelled}
  - {job: stubborn, endsBy: 4m, ends: Cancelled}
