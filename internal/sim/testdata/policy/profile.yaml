# A profile gives each GPU 16 cores, so the node's 32 hold two jobs; a queue bounds what a job asks itself.
profiles: [{name: wide, perGpu: {cpu: 16}}]
nodes: [{name: n, gpu: 8, cpu: 32}]
queues: [{name: q, profile: wide, maxCpusPerGpu: 16}]
jobs:
  - {name: j, count: 4, queue: q, gpu: 1}
  - {name: greedy, queue: q, gpu: 1, cpu: 20}
until: 1m
expect: [{at: 1s, gpus: {q: 2}}, {job: greedy, ends: Rejected}]
