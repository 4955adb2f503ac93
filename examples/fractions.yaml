# Notebooks share cards, and are packed so that whole cards stay free for training. A fraction never spans two cards.
nodes: [{name: n, gpu: 4}]
queues: [{name: notebooks}, {name: training}]
jobs:
  - {name: small, count: 4, every: 5m, queue: notebooks, gpu: 0.25, runtime: 2h}
  - {name: large, count: 2, every: 5m, queue: notebooks, gpu: 0.5, runtime: 1h, at: 20m}
  - {name: train, queue: training, gpu: 2, runtime: 1h, at: 30m}
expect:
  - {at: 30m, gpus: {notebooks: 2, training: 2}}
