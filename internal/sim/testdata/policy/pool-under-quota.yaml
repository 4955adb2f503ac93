# Shared bandwidth runs out before the GPUs do, and is reclaimed like any resource.
policy: {minRuntime: 0s, pools: {storageBandwidth: 10G}}
nodes: [{name: n, count: 2, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 1, storageBandwidth: 5G}}, {name: guest}]
jobs:
  - {name: guest, count: 3, queue: guest, gpu: 1, storageBandwidth: 5G}
  - {name: own, queue: owner, gpu: 1, storageBandwidth: 5G, at: 10m}
until: 1h
expect:
  - {at: 1m, job: guest-2, reason: pool}
  - {at: 11m, gpus: {owner: 1, guest: 1}}
