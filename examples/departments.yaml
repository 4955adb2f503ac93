# A tree of queues. What a team leaves idle goes first to its own department: vision takes back all of
# research's 16 GPUs from product, and gives half of them up when nlp returns.
nodes: [{name: n, count: 3, gpu: 8}]
queues:
  - name: research
    queues:
      - {name: nlp, guarantee: {gpu: 8}}
      - {name: vision, guarantee: {gpu: 8}}
  - {name: product, guarantee: {gpu: 8}}
jobs:
  - {name: rank, count: 6, queue: product, gpu: 4, runtime: 4h, stopTime: 20s}
  - {name: detect, count: 4, queue: research/vision, gpu: 4, runtime: 3h, at: 1h, stopTime: 20s}
  - {name: translate, count: 2, queue: research/nlp, gpu: 4, runtime: 1h, at: 2h}
expect:
  - {at: 30m, gpus: {product: 24}}
  - {at: 90m, gpus: {research/vision: 16, product: 8}}
  - {at: 150m, gpus: {research/nlp: 8, research/vision: 8, product: 8}}
  - {evictions: 6}
