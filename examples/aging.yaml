# Work of normal priority never stops coming. Waiting raises a low job's place in line, and after an hour
# it is level with a new one.
policy: {minRuntime: 15m, aging: {points: 100, per: 1h}}
nodes: [{name: n, gpu: 8}]
jobs:
  - {name: stream, count: 10, every: 15m, gpu: 8, runtime: 15m}
  - {name: patient, gpu: 8, runtime: 15m, priority: low, at: 5m}
expect:
  - {job: patient, startsAt: 75m}
  - {evictions: 0}
