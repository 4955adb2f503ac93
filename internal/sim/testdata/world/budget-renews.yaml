# A run without until outlasts a long silence that the policy will end.
nodes: [{name: n, gpu: 1}]
queues: [{name: q, budget: {gpuHours: 1, per: month}}]
jobs: [{name: j, count: 2, gpu: 1, runtime: 2h}]
expect:
  - {job: j-1, startsAt: 31d}
