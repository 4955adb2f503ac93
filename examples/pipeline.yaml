# A preparation step fails once and is retried. An array runs after it, two members at a time,
# and a report follows the whole array.
nodes: [{name: n, gpu: 8, cpu: 64}]
jobs:
  - {name: prepare, cpu: 32, runtime: 10m, exitCode: [1, 0], retries: 1}
  - {name: trial, array: 0-3%2, gpu: 1, runtime: 1h, after: prepare}
  - {name: report, cpu: 1, runtime: 5m, after: trial}
expect:
  - {at: 30m, running: {default: 2}, waiting: {default: 3}}
  - {job: trial, ends: Succeeded}
  - {job: report, startsBy: 2h21m}
