# The configuration to compare ../rebalance.yaml with. It keeps that scenario's nodes, queues and jobs.
policy: {rebalance: false}
