# Cases for `promtool test rules`. Each gives an alert one series that must raise it, and near misses
# that must not.
rule_files: [../../../../../charts/lodesman/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'nginx_ingress_controller_requests{namespace="shop",ingress="bad",status="200"}', values: 0+540x20}
      - {series: 'nginx_ingress_controller_requests{namespace="shop",ingress="bad",status="5xx"}', values: 0+60x20}
      - {series: 'nginx_ingress_controller_requests{namespace="shop",ingress="busy",status="404"}', values: 0+6000x20}
      - {series: 'nginx_ingress_controller_requests{namespace="shop",ingress="busy",status="502"}', values: 0+60x20}
      - {series: 'nginx_ingress_controller_requests{namespace="shop",ingress="quiet",status="502"}', values: 0+1x20}
      - {series: 'lodesman_local_replies_total{job="full",cause="overloaded"}', values: 0+1x20}
      - {series: 'lodesman_stream_sessions_total{job="tcp",cause="overloaded"}', values: 0+1x20}
      - {series: 'lodesman_local_replies_total{job="limited",cause="rate_limit"}', values: 0+100x20}
      - {series: 'lodesman_local_replies_total{job="recovered",cause="overloaded"}', values: 0 5x20}
      - {series: 'lodesman_access_log_dropped_lines_total{instance="slow"}', values: 0+9x20}
      - {series: 'lodesman_access_log_dropped_lines_total{instance="fine"}', values: 3x20}
      - {series: 'lodesman_closed_routes{namespace="ingress",exported_namespace="shop",ingress="admin",pod="a"}', values: 2x20}
      - {series: 'lodesman_closed_routes{namespace="ingress",exported_namespace="shop",ingress="admin",pod="b"}', values: 2x20}
      - {series: 'lodesman_invalid_objects{kind="Ingress",namespace="shop",name="admin"}', values: 1x20}
      - {series: 'lodesman_invalid_objects{kind="Ingress",namespace="shop",name="mended"}', values: 1x12 stale}
      - {series: 'lodesman_services_without_endpoints{namespace="shop",ingress="bad",service="cart"}', values: 1x20}
      - {series: 'lodesman_services_without_endpoints{namespace="shop",ingress="new",service="starting"}', values: _x17 1x3}
      - {series: 'nginx_ingress_controller_config_hash{job="stuck",pod="a"}', values: 7x20}
      - {series: 'nginx_ingress_controller_config_hash{job="stuck",pod="b"}', values: 8+1x20}
      - {series: 'nginx_ingress_controller_config_hash{job="churning",pod="a"}', values: 1+2x20}
      - {series: 'nginx_ingress_controller_config_hash{job="churning",pod="b"}', values: 2+2x20}
      - {series: 'nginx_ingress_controller_config_hash{job="agreed",pod="a"}', values: 7x20}
      - {series: 'nginx_ingress_controller_config_hash{job="agreed",pod="b"}', values: 7x20}
      - {series: 'nginx_ingress_controller_ssl_expire_time_seconds{namespace="shop",secret_name="soon"}', values: 500000x20}
      - {series: 'nginx_ingress_controller_ssl_expire_time_seconds{namespace="shop",secret_name="later"}', values: 700000x20}
      - {series: 'lodesman_release_unwatched{namespace="shop",ingress="web",service="killed"}', values: 1x20}
      - {series: 'lodesman_release_unwatched{namespace="shop",ingress="web",service="watched",pod="a"}', values: 0x20}
      - {series: 'lodesman_release_unwatched{namespace="shop",ingress="web",service="watched",pod="b"}', values: 1x20}
      - {series: 'lodesman_canary_phase{namespace="shop",deployment="cart",phase="failed"}', values: 1x20}
      - {series: 'lodesman_canary_phase{namespace="shop",deployment="web",phase="judging"}', values: 1x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: '{alertname="LodesmanHighErrorRate",namespace="shop",ingress="bad"}'}
          - {value: 1, labels: '{alertname="LodesmanOverloaded",job="full"}'}
          - {value: 1, labels: '{alertname="LodesmanOverloaded",job="tcp"}'}
          - {value: 1, labels: '{alertname="LodesmanAccessLogDropped",instance="slow"}'}
          - {value: 1, labels: '{alertname="LodesmanRouteClosed",namespace="ingress",exported_namespace="shop",ingress="admin"}'}
          - {value: 1, labels: '{alertname="LodesmanInvalidObject",kind="Ingress",namespace="shop",name="admin"}'}
          - {value: 1, labels: '{alertname="LodesmanServiceWithoutEndpoints",namespace="shop",ingress="bad",service="cart"}'}
          - {value: 1, labels: '{alertname="LodesmanReplicasDisagree",job="stuck"}'}
          - {value: 1, labels: '{alertname="LodesmanCertificateExpiring",namespace="shop",secret_name="soon"}'}
          - {value: 1, labels: '{alertname="LodesmanReleaseUnwatched",namespace="shop",ingress="web",service="killed"}'}
          - {value: 1, labels: '{alertname="LodesmanCanaryStopped",namespace="shop",deployment="cart",phase="failed"}'}
    # A summary names the object's own namespace, whichever label has it.
    alert_rule_test:
      - alertname: LodesmanRouteClosed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ingress, exported_namespace: shop, ingress: admin}
            exp_annotations:
              summary: Routes of shop/admin refuse every request.
              description: A guard or a filter cannot be honoured. `lodesman check` says which, and why.
      - alertname: LodesmanServiceWithoutEndpoints
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, ingress: bad, service: cart}
            exp_annotations:
              summary: The Service shop/cart should get traffic, but has no endpoint.
              description: It does not exist, lacks the port, or has no ready pod.
