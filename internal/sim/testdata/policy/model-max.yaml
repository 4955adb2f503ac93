# A max on one model sends jobs that take any to the others.
nodes: [{name: a, gpu: 4, gpuModel: A100}, {name: h, gpu: 4, gpuModel: H100}]
queues: [{name: q, max: {gpu/A100: 1}}]
jobs: [{name: j, count: 8, queue: q, gpu: 1}]
until: 1m
expect: [{at: 1s, gpus: {q: 5}}]
