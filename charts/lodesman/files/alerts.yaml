# Alert rules for Prometheus. docs/observability.md says what each one means.
#
# Without `honorLabels`, Prometheus renames a metric's `namespace` and `service` labels to
# `exported_namespace` and `exported_service`. The rules work either way.
groups:
  - name: lodesman-traffic
    rules:
      - alert: LodesmanHighErrorRate
        # The last line keeps one failure on a quiet Ingress from raising the alert.
        expr: |
          sum by (namespace, exported_namespace, ingress) (rate(nginx_ingress_controller_requests{status=~"5.."}[5m]))
            / sum by (namespace, exported_namespace, ingress) (rate(nginx_ingress_controller_requests[5m])) > 0.05
          and sum by (namespace, exported_namespace, ingress) (rate(nginx_ingress_controller_requests{status=~"5.."}[5m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of the requests to {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.ingress }} fail.
          description: lodesman_local_replies_total has the causes of the errors that did not come from a backend.
      - alert: LodesmanOverloaded
        expr: |
          sum by (job) (
            rate(lodesman_local_replies_total{cause="overloaded"}[5m])
            or rate(lodesman_stream_sessions_total{cause="overloaded"}[5m])
          ) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The controller turns traffic away for lack of memory, disk or descriptors.
          description: Its error log names the budget, and the Service that holds most of it.
      - alert: LodesmanAccessLogDropped
        expr: rate(lodesman_access_log_dropped_lines_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The controller at {{ $labels.instance }} drops lines of its access log.
          description: Whatever reads its stdout is too slow.

  - name: lodesman-configuration
    rules:
      - alert: LodesmanRouteClosed
        expr: max by (namespace, exported_namespace, ingress) (lodesman_closed_routes) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Routes of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.ingress }} refuse every request.
          description: A guard or a filter cannot be honoured. `lodesman check` says which, and why.
      - alert: LodesmanInvalidObject
        expr: max by (kind, namespace, exported_namespace, name) (lodesman_invalid_objects) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.kind }} {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.name }} has an error.
          description: "`lodesman check` shows it. A last good value may be in force, which a new replica will not have."
      - alert: LodesmanServiceWithoutEndpoints
        expr: max by (namespace, exported_namespace, ingress, service, exported_service) (lodesman_services_without_endpoints) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The Service {{ or $labels.exported_namespace $labels.namespace }}/{{ or $labels.exported_service $labels.service }} should get traffic, but has no endpoint.
          description: It does not exist, lacks the port, or has no ready pod.
      - alert: LodesmanReplicasDisagree
        # Replicas are scraped at different moments, so their hashes differ while a cluster keeps
        # changing. The second line asks for one whose hash stands still.
        expr: |
          count by (job, controller_namespace, controller_class) (
            count_values by (job, controller_namespace, controller_class) ("hash", nginx_ingress_controller_config_hash)
          ) > 1
          and min by (job, controller_namespace, controller_class) (changes(nginx_ingress_controller_config_hash[5m])) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The controller's replicas in {{ $labels.controller_namespace }} serve different configurations.
          description: One has lost the API server, keeps a last good value that another lacks, or runs another version.
      - alert: LodesmanCertificateExpiring
        expr: min by (namespace, exported_namespace, secret_name) (nginx_ingress_controller_ssl_expire_time_seconds) - time() < 7 * 86400
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The certificate in {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.secret_name }} expires within a week, or has expired.
          description: The controller goes on serving it until the Secret is renewed.

  - name: lodesman-releases
    rules:
      - alert: LodesmanReleaseUnwatched
        expr: min by (namespace, exported_namespace, ingress, service, exported_service) (lodesman_release_unwatched) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Nobody judges the release of {{ or $labels.exported_service $labels.service }} on {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.ingress }}.
          description: The new version keeps its share. Resume the run with `lodesman release run`, or end it with `lodesman release rollback`.
      - alert: LodesmanCanaryStopped
        expr: max by (namespace, exported_namespace, deployment, phase) (lodesman_canary_phase{phase=~"blocked|failed|undecided"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The release of {{ or $labels.exported_namespace $labels.namespace }}/{{ $labels.deployment }} is {{ $labels.phase }}.
          description: It waits for a person. `lodesman release status` has the evidence.
