# Makes topology spread constraints count only pods of the same revision, so that pods are evenly
# spread after a rolling update:
#
#   lodesman profiles --config examples/scheduling/revisions.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled: [{name: RevisionSpread}]
