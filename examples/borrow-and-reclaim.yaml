# Vision borrows the GPUs that speech leaves idle. When speech returns, the borrower
# saves its work and goes, and it resumes once the GPUs are free again.
nodes: [{name: n, gpu: 8}]
queues:
  - {name: vision, guarantee: {gpu: 4}}
  - {name: speech, guarantee: {gpu: 4}}
jobs:
  - {name: detect, queue: vision, gpu: 4, runtime: 3h}
  - {name: segment, queue: vision, gpu: 4, runtime: 2h, at: 1m, stopTime: 30s, restoreTime: 1m}
  - {name: transcribe, queue: speech, gpu: 4, runtime: 30m, at: 1h}
expect:
  - {at: 30m, job: segment, state: Borrowed}
  - {job: transcribe, startsAt: 1h30s}
  - {job: segment, evictions: 1, endsAt: 2h32m30s}
  - {job: detect, evictions: 0}
