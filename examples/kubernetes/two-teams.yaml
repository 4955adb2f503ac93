# Two teams that lend each other their idle GPUs, and a gang of two pods. See docs/kubernetes.md.
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: research}
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: nlp}
spec:
  parent: research
  guarantee: {gpu: 1}
---
apiVersion: allot.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  guarantee: {gpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {allot.dev/queue: research.nlp}
  annotations: {allot.dev/gang: "true"}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "600"]
          resources:
            limits: {nvidia.com/gpu: 1}
