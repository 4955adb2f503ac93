# With rebalance: true, a latecomer gets its fair share at once, and does not wait for rebalanceAfter.
#
#   allot sim examples/rebalance.yaml --compare examples/alternatives/no-rebalance.yaml
policy: {rebalance: true}
nodes: [{name: n, count: 2, gpu: 8}]
queues:
  - {name: early, guarantee: {gpu: 4}}
  - {name: late, guarantee: {gpu: 4}}
jobs:
  - {name: early, count: 8, queue: early, gpu: 2, runtime: 4h, stopTime: 30s, restoreTime: 2m}
  - {name: late, count: 8, queue: late, gpu: 2, runtime: 1h, at: 30m}
expect:
  - {at: 35m, gpus: {early: 8, late: 8}}
  - {evictions: 4}
