# A lower tier gets a turn after maxWait. It lasts an hour, and twice as long for each time that the job has lost its work.
nodes: [{name: n, gpu: 8}]
queues: [{name: high, tier: 1}, {name: low}]
jobs:
  - {name: stream, count: 30, queue: high, gpu: 8, checkpoint: false, runtime: 5h}
  - {name: short, queue: low, gpu: 4, at: 1h, checkpoint: false, runtime: 90m}
expect:
  - {at: 25h30m, gpus: {low: 4, high: 0}}
  - {at: 26h30m, gpus: {low: 0, high: 8}}
  - {at: 52h15m, gpus: {low: 4, high: 0}}
  - {evictions: 1}
