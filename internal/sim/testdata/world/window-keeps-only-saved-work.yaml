# Both have run for an hour when the window is announced and begins. The run waits for its end, however far off.
nodes: [{name: n, gpu: 2}]
jobs:
  - {name: saves, gpu: 1, runtime: 3h}
  - {name: forgets, gpu: 1, runtime: 3h, checkpoint: false}
events: [{at: 1h, cordon: n, until: 90d}]
expect:
  - {job: saves, ends: Succeeded, endsAt: 90d2h}
  - {job: forgets, ends: Succeeded, endsAt: 90d3h}
  - {evictions: 0}
