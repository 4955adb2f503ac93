# At 50 points an hour, the low job is level with a fresh one after two hours.
policy: {minRuntime: 10m, aging: {points: 50, per: 1h, curve: linear}}
nodes: [{name: n, gpu: 1}]
jobs:
  - {name: stream, count: 30, every: 10m, gpu: 1, runtime: 10m}
  - {name: low, gpu: 1, runtime: 10m, priority: low, at: 1m}
expect: [{job: low, startsAt: 130m}]
