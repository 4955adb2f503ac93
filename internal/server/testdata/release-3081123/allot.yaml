# Each part of the story in write_test.go keeps to the nodes of its own area.
nodes:
  - {name: calm, count: 2, gpu: 8, labels: {area: calm}}
  - {name: reclaim, gpu: 8, labels: {area: reclaim}}
  - {name: doom, gpu: 8, labels: {area: doom}}
  - {name: overlap, gpu: 8, labels: {area: overlap}}
  - {name: twice, count: 2, gpu: 8, labels: {area: twice}}
  - {name: tiers, gpu: 8, labels: {area: tiers}}
  - {name: past, gpu: 8, labels: {area: past}}
  - {name: age, gpu: 8, labels: {area: age}}
  - {name: idle, gpu: 8, labels: {area: idle}}
policy: {halfLife: 3d}
queues:
  - name: lab
    guarantee: {gpu: 8}
    queues:
      - {name: vision, guarantee: {gpu: 8}, budget: {gpuHours: 100000, per: month}}
      - {name: speech, order: fair}
  - {name: owner, guarantee: {gpu: 16}}
  - {name: slow, grace: 10m}
  - {name: young, minRuntime: 30m}
  - {name: small}
  - {name: wide}
  - {name: wider}
  - {name: twice}
  - {name: low, tier: -1}
  - {name: middle, tier: 1, urgent: true}
  - {name: late, guarantee: {gpu: 8}, budget: {gpuHours: 80, per: day}}
  - {name: blockers}
  - {name: heavy}
  - {name: light}
  - {name: line}
  - {name: thrifty, budget: {gpuHours: 8, per: month}}
  - {name: paused}
