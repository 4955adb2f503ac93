# Weights of 3, 2 and 1 split a busy cluster. An idle queue's part goes to the others, and a weight can be
# changed while jobs run. Shares shift as jobs end, so nobody is evicted.
nodes: [{name: n, count: 3, gpu: 8}]
queues: [{name: nlp, weight: 3}, {name: vision, weight: 2}, {name: speech, weight: 1}]
jobs:
  - {name: nlp, count: 12, queue: nlp, gpu: 2, runtime: 1h}
  - {name: vision, count: 19, queue: vision, gpu: 2, runtime: 1h}
  - {name: speech, count: 17, queue: speech, gpu: 2, runtime: 1h}
events:
  - {at: 150m, queue: speech, set: {weight: 6}}
expect:
  - {at: 30m, gpus: {nlp: 12, vision: 8, speech: 4}}
  - {at: 130m, gpus: {nlp: 0, vision: 16, speech: 8}}
  - {at: 190m, gpus: {vision: 6, speech: 18}}
  - {evictions: 0}
