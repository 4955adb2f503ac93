# A configuration with no jobs of its own. Play a list of jobs on it, and compare with fixed partitions:
#   allot sim examples/cluster.yaml --jobs examples/jobs.csv --baseline static
nodes:
  - {name: a100, count: 2, gpu: 8, gpuModel: A100, cardMemory: 80Gi, cpu: 96, memory: 1Ti}
  - {name: h100, count: 2, gpu: 8, gpuModel: H100, cardMemory: 80Gi, cpu: 128, memory: 2Ti}
profiles:
  - {name: training, perGpu: {cpu: 8, memory: 96Gi}}
queues:
  - name: research
    profile: training
    queues:
      - {name: nlp, guarantee: {gpu: 16}, weight: 3}
      - {name: vision, guarantee: {gpu: 8}}
  - {name: product, guarantee: {gpu: 8}, max: {gpu: 16}}
