# Each run is an hour. The job that saves is done in its third, and the other starts from nothing each time.
nodes: [{name: n, gpu: 2}]
jobs:
  - {name: saves, gpu: 1, runtime: 150m, timeLimit: 1h, renewals: 2}
  - {name: forgets, gpu: 1, runtime: 150m, timeLimit: 1h, renewals: 2, checkpoint: false}
expect:
  - {job: saves, ends: Succeeded, endsAt: 150m}
  - {job: forgets, ends: Failed, endsAt: 3h}
  - {evictions: 0}
