# A profile that fills one node before it starts on the next:
#
#   lodesman simulate -f examples/scheduling/cluster.yaml --config examples/scheduling/packing.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  # A sample of a large cluster may miss the nodes that are in use.
  percentageOfNodesToScore: 100
  plugins:
    score:
      # This would prefer empty nodes.
      disabled: [{name: NodeResourcesBalancedAllocation}]
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy: {type: MostAllocated}
  # Only pods with topology spread constraints of their own are spread.
  - name: PodTopologySpread
    args: {defaultingType: List}
