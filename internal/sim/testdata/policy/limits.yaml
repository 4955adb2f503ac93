# Limits are inherited, and those of a user count across the queue that sets them.
nodes: [{name: n, gpu: 16}]
queues:
  - name: lab
    maxRunningPerUser: 2
    maxWaitingPerUser: 3
    maxGpusPerJob: 4
    maxTimeLimit: 1h
    maxPriority: normal
    queues: [{name: a}, {name: b}, {name: c, overLimit: reject}]
jobs:
  - {name: a, count: 2, queue: lab/a, user: u1, gpu: 1}
  - {name: b, count: 4, queue: lab/b, user: u1, gpu: 1, at: 1m, runtime: 1m}
  - {name: c, count: 3, queue: lab/c, user: u2, gpu: 1, runtime: 1m}
  - {name: wide, queue: lab/a, user: u3, gpu: 5}
  - {name: long, queue: lab/a, user: u3, gpu: 1, timeLimit: 2h}
  - {name: keen, queue: lab/a, user: u3, gpu: 1, priority: high}
expect:
  - {at: 2m, job: b-0, reason: userLimit}
  - {job: a-0, endsAt: 1h, ends: Failed}
  - {job: b-0, startsAt: 1h}
  - {job: b-3, ends: Rejected}
  - {job: c-1, ends: Succeeded}
  - {job: c-2, ends: Rejected}
  - {job: wide, ends: Rejected}
  - {job: long, ends: Rejected}
  - {job: keen, ends: Rejected}
