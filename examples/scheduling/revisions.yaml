# A topology spread counts only the pod's own revision, so that a rolling update ends even:
#
#   lodesman profiles --config examples/scheduling/revisions.yaml
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled: [{name: RevisionSpread}]
