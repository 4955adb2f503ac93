# A job with no time limit reaches into every window, however far ahead.
nodes: [{name: n, gpu: 8}]
jobs: [{name: long, gpu: 8, runtime: 40h, checkpoint: false}]
events: [{at: 0s, cordon: n, from: 30h, until: 32h}]
expect:
  - {at: 29h, gpus: {default: 0}}
  - {at: 33h, gpus: {default: 8}}
