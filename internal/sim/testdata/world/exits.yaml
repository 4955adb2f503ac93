# Exit codes, time limits and dependencies. Work that is done at the very limit has succeeded.
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: broken, workers: 2, gpu: 1, runtime: 10m, exitCode: 3}
  - {name: slow, gpu: 1, timeLimit: 3d}
  - {name: exact, gpu: 1, runtime: 1h, timeLimit: 1h}
  - {name: instant, gpu: 1, runtime: 0s}
  - {name: orphan, gpu: 1, runtime: 1m, at: 20m, after: broken}
  - {name: heir, gpu: 1, runtime: 1m, at: 1h, after: [exact, instant]}
expect:
  - {job: broken, endsAt: 10m, ends: Failed}
  - {job: slow, endsAt: 3d, ends: Failed}
  - {job: exact, ends: Succeeded}
  - {job: instant, endsAt: 0s}
  - {job: orphan, startsAt: never, endsAt: 20m}
  - {job: heir, startsAt: 1h}
