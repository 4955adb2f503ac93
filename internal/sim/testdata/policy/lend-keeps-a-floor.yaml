# The owner lends at most 2 of its 6, so it starts at once on the 4 that it kept, and reclaims the rest.
policy: {minRuntime: 10m}
nodes: [{name: n, gpu: 8}]
queues: [{name: owner, guarantee: {gpu: 6}, lend: {gpu: 2}}, {name: guest}]
jobs:
  - {name: guest, count: 8, queue: guest, gpu: 1}
  - {name: own, count: 6, queue: owner, gpu: 1, at: 1m}
until: 1h
expect:
  - {at: 1s, gpus: {guest: 4}}
  - {at: 1s, job: guest-7, reason: notLent}
  - {at: 2m, gpus: {owner: 4, guest: 4}}
  - {at: 11m, gpus: {owner: 6, guest: 2}}
