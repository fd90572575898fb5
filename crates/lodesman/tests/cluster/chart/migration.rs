//! What the chart makes of values that were written for ingress-nginx's chart. It needs no cluster.

use std::fs;

use lodesman_testkit::cluster::{Output, run};
use lodesman_testkit::tools;
use serde_json::{Deserializer, Value, json};
use tempfile::NamedTempFile;

use super::release::CHART;
use super::values::template;

const CONTROLLER: &str = "lodesman-controller";
const POD: &str = "/spec/template/spec";

#[tokio::test]
async fn values_without_a_meaning_are_refused_together_with_what_to_write_instead() {
    let refusal = attempt(
        "dhParam: QUJD
controller:
  customTemplate: {configMapName: mine}
  enableAnnotationValidations: false
  image: {chroot: true}
  tcp: {configMapNamespace: elsewhere}
  admissionWebhooks: {certificate: /mine.crt, patch: {nodeSelector: {pool: system}}}",
    )
    .await
    .failure();
    for expected in [
        "dhParam: remove it",
        "controller.customTemplate.configMapName: remove it. There is no nginx.conf",
        "controller.enableAnnotationValidations: remove it",
        "controller.image.chroot: remove it",
        "set controller.extraArgs.tcp-services-configmap",
        "name your Secret in controller.admissionWebhooks.existingSecret",
        "controller.admissionWebhooks.patch.nodeSelector.pool: remove it",
    ] {
        assert!(refusal.contains(expected), "{expected}: {refusal}");
    }

    for (values, complaint) in [
        ("image: {tag: v1.15.1}", "set image.repository"),
        ("image: {repository: mirror.test/ingress-nginx/controller}", "set image.repository"),
        ("lifecycle: {preStop: {exec: {command: [sleep, '9']}}}", "shutdownGracePeriod"),
        ("admissionWebhooks: {patch: {enabled: false}}", "existingSecret"),
        ("service: {internal: {enabled: true}}", "it would be public"),
        ("service: {targetPorts: {http: redirect}}", "add it to controller.containerPort"),
        ("kind: DaemonSet, autoscaling: {enabled: true}", "cannot be scaled"),
        ("kind: DaemonSet, updateStrategy: {type: Recreate}", "OnDelete"),
        ("hostNetwork: true, extraEnvs: [{name: TMPDIR, value: /big}]", "volume at /tmp"),
        ("keda: {enabled: true}", "needs controller.keda.triggers"),
        ("addHeaders: {A: b}, config: {add-headers: old/headers}", "choose one"),
    ] {
        let refusal = attempt(&format!("controller: {{{values}}}")).await.failure();
        assert!(refusal.contains(complaint), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn values_that_restate_what_lodesman_does_change_nothing() {
    let usual = "controller:\n  admissionWebhooks: {certManager: {enabled: true}}";
    let restated = "dhParam: ''
controller:
  enableMimalloc: true
  enableAnnotationValidations: true
  disableLeaderElection: false
  healthCheckPath: /healthz
  configMapNamespace: default
  extraModules: []
  hostname: {}
  podAnnotations:
  sysctls:
  image: {chroot: false, digest: null}
  extraArgs: {http-port: 80, publish-service: $(POD_NAMESPACE)/lodesman-controller}
  lifecycle: {preStop: {exec: {command: [/wait-shutdown]}}}
  livenessProbe: {httpGet: {path: /healthz}}
  readinessProbe: {httpGet: {path: /healthz}}
  admissionWebhooks:
    certManager: {enabled: true}
    patch: {enabled: false, nodeSelector: {kubernetes.io/os: linux}}";
    assert_eq!(attempt(restated).await.success(), attempt(usual).await.success());
}

#[tokio::test]
async fn the_image_comes_from_either_place_and_follows_the_global_registry() {
    let version = env!("CARGO_PKG_VERSION");
    let old = "{image: ingress-nginx/controller, tag: v1.15.1}";
    for (values, image) in [
        ("global: {image: {registry: mirror.test}}", format!("mirror.test/lodesman:{version}")),
        ("controller: {image: {repository: a.test/edge, tag: 7}}", "a.test/edge:7".to_owned()),
        (
            &format!(
                "{{image: {{repository: a.test/lodesman}}, controller: {{image: {old}}}, \
                 global: {{image: {{registry: mirror.test}}}}}}"
            ),
            format!("a.test/lodesman:{version}"),
        ),
    ] {
        let pod = Objects::render(values).await.at("Deployment", CONTROLLER, POD);
        assert_eq!(pod["containers"][0]["image"], image, "{values}");
    }
}

#[tokio::test]
async fn host_ports_get_a_rollout_that_can_finish() {
    for (values, kind, unavailable, surge) in [
        ("kind: DaemonSet", "DaemonSet", 0, 1),
        (
            "kind: DaemonSet, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}",
            "DaemonSet",
            2,
            0,
        ),
        ("kind: DaemonSet, hostNetwork: true", "DaemonSet", 1, 0),
        ("hostPort: {enabled: true}", "Deployment", 1, 0),
        ("updateStrategy: {rollingUpdate: {maxUnavailable: 1}}", "Deployment", 1, 1),
    ] {
        let objects = Objects::render(&format!("controller: {{{values}}}")).await;
        let spec = objects.at(kind, CONTROLLER, "/spec");
        let strategy = spec.get("strategy").unwrap_or(&spec["updateStrategy"]);
        let expected = json!({"maxUnavailable": unavailable, "maxSurge": surge});
        assert_eq!(strategy["rollingUpdate"], expected, "{values}");
    }
}

#[tokio::test]
async fn the_pod_the_services_and_the_network_policy_agree_on_the_ports() {
    let objects = Objects::render(
        "portNamePrefix: l4
udp: {53: '{{ .Release.Namespace }}/dns:53'}
gateway: {enabled: true}
controller:
  hostPort: {enabled: true, ports: {https: 8444}}
  networkPolicy: {enabled: true}
  metrics: {port: 9113}
  service:
    external: {enabled: false}
    internal: {enabled: true, annotations: {internal: true}, ports: {http: 8080}}",
    )
    .await;
    let container = objects.at("Deployment", CONTROLLER, "/spec/template/spec/containers/0");
    let ports = json!([
        {"name": "healthz", "containerPort": 9113},
        {"name": "http", "containerPort": 80, "hostPort": 80},
        {"name": "https", "containerPort": 443, "hostPort": 8444},
        {"name": "l4-53-udp", "containerPort": 53, "hostPort": 53, "protocol": "UDP"},
        {"name": "webhook", "containerPort": 8443},
    ]);
    assert_eq!(container["ports"], ports);
    assert_eq!(objects.at("Deployment", CONTROLLER, "/spec/replicas"), 1);
    assert_eq!(objects.at("ConfigMap", "lodesman-udp", "/data/53"), "default/dns:53");
    let arguments = container["args"].as_array().unwrap();
    for flag in ["--healthz-port=9113", "--publish-service=default/lodesman-controller-internal"] {
        assert!(arguments.contains(&json!(flag)), "{flag}: {arguments:?}");
    }

    assert!(objects.find("Service", CONTROLLER).is_none());
    let internal = objects.at("Service", "lodesman-controller-internal", "");
    assert_eq!(internal["metadata"]["annotations"], json!({"internal": "true"}));
    assert_eq!(internal["spec"]["type"], "LoadBalancer");
    let ports = json!([
        {"name": "http", "port": 8080, "targetPort": "http", "appProtocol": "http"},
        {"name": "https", "port": 443, "targetPort": "https", "appProtocol": "https"},
        {"name": "l4-53-udp", "port": 53, "targetPort": "l4-53-udp", "protocol": "UDP"},
    ]);
    assert_eq!(internal["spec"]["ports"], ports);

    let tcp = |port: u16| json!({"protocol": "TCP", "port": port});
    let gateways = |protocol: &str| json!({"protocol": protocol, "port": 20000, "endPort": 29999});
    let dns = json!({"protocol": "UDP", "port": 53});
    let ports =
        json!([tcp(9113), tcp(80), tcp(443), dns, tcp(8443), gateways("TCP"), gateways("UDP")]);
    assert_eq!(objects.at("NetworkPolicy", CONTROLLER, "/spec/ingress/0/ports"), ports);
}

#[tokio::test]
async fn behind_a_balancer_that_ends_tls_the_https_port_leads_to_plain_http() {
    let objects = Objects::render(
        "controller:
  containerPort: {https: 80, redirect: 2443}
  service: {targetPorts: {http: redirect}}",
    )
    .await;
    assert_eq!(objects.at("Service", CONTROLLER, "/spec/ports/0/targetPort"), "redirect");
    assert_eq!(objects.at("Service", CONTROLLER, "/spec/ports/1/targetPort"), "http");
}

#[tokio::test]
async fn templates_in_values_are_expanded_and_select_lodesman_s_pods() {
    let objects = Objects::render(
        r#"namespaceOverride: edge
controller:
  config: {server-snippet: '# {{ .Release.Name }}'}
  service: {annotations: {owner: '{{ include "ingress-nginx.controller.fullname" . }}'}}
  extraInitContainers: [{name: tune, image: 'tune:{{ .Release.Name }}'}]
  topologySpreadConstraints:
    - labelSelector:
        matchLabels: {app.kubernetes.io/name: '{{ include "ingress-nginx.name" . }}'}"#,
    )
    .await;
    let pod = objects.at("Deployment", CONTROLLER, POD);
    let selector = &pod["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"];
    assert_eq!(selector["app.kubernetes.io/name"], "lodesman");
    assert_eq!(pod["initContainers"][0]["image"], "tune:lodesman");
    // The init container may need root, so only ours is given a user.
    assert_eq!(pod["securityContext"]["runAsUser"], Value::Null);
    assert_eq!(pod["containers"][0]["securityContext"]["runAsUser"], 65532);
    assert_eq!(objects.at("ConfigMap", CONTROLLER, "/data/server-snippet"), "# lodesman");
    assert_eq!(objects.at("Service", CONTROLLER, "/metadata/annotations/owner"), CONTROLLER);
    assert!(!json!(objects.0).to_string().contains("default"), "something is in the old namespace");
}

#[tokio::test]
async fn autoscalers_alerts_and_the_dashboard_are_rendered() {
    let objects = Objects::render(
        "controller:
  autoscaling: {enabled: true, targetCPUUtilizationPercentage: 0, targetMemoryUtilizationPercentage: 60}
  metrics:
    dashboard: {enabled: true}
    prometheusRule: {enabled: true, rules: [{alert: Mine, expr: up == 0, annotations: {a: '{{ $value }}'}}]}",
    )
    .await;
    let target = json!({"type": "Utilization", "averageUtilization": 60});
    let metrics = json!([{"type": "Resource", "resource": {"name": "memory", "target": target}}]);
    assert_eq!(objects.at("HorizontalPodAutoscaler", CONTROLLER, "/spec/metrics"), metrics);
    let groups = objects.at("PrometheusRule", "default-lodesman-controller", "/spec/groups");
    let (mine, shipped) = groups.as_array().unwrap().split_last().unwrap();
    assert_eq!(mine["rules"][0]["annotations"]["a"], "{{ $value }}");
    assert!(shipped[0]["rules"][0]["expr"].is_string(), "{groups}");
    let dashboard = objects.at("ConfigMap", "default-lodesman-dashboard", "/data/lodesman.json");
    assert_eq!(dashboard, fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap());

    let objects =
        Objects::render("controller: {keda: {enabled: true, triggers: [{type: cpu}]}}").await;
    assert_eq!(objects.at("ScaledObject", CONTROLLER, "/spec/scaleTargetRef/name"), CONTROLLER);
    assert_eq!(objects.at("ScaledObject", CONTROLLER, "/spec/minReplicaCount"), 2);
    assert_eq!(objects.at("Deployment", CONTROLLER, "/spec/replicas"), Value::Null);
}

#[tokio::test]
async fn with_rbac_scope_no_role_covers_the_cluster() {
    let values = "rbac: {scope: true}\ncontroller: {scope: {enabled: true}}";
    let objects = Objects::render(values).await;
    assert!(objects.0.iter().all(|object| object["kind"] != "ClusterRole"));
    let refusal = attempt(&format!("{values}\ngateway: {{enabled: true}}")).await.failure();
    assert!(refusal.contains("remove rbac.scope"), "{refusal}");
}

struct Objects(Vec<Value>);

impl Objects {
    /// kubectl turns the rendered YAML into JSON, by way of an empty patch that needs no cluster.
    async fn render(values: &str) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, attempt(values).await.success()).unwrap();
        let mut kubectl = tools::KUBECTL.command().unwrap();
        kubectl.env("KUBECONFIG", "/dev/null");
        kubectl.args(["patch", "--local", "--type=merge", "--patch={}", "--output=json", "-f"]);
        let json = run(kubectl.arg(file.path())).await.success();
        Self(Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect())
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    /// What a JSON pointer leads to in one object, or null.
    fn at(&self, kind: &str, name: &str, pointer: &str) -> Value {
        let object = self.find(kind, name).unwrap_or_else(|| panic!("no {kind} {name}"));
        object.pointer(pointer).cloned().unwrap_or_default()
    }
}

async fn attempt(values: &str) -> Output {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, values).unwrap();
    template("lodesman", &["--values", file.path().to_str().unwrap()]).await
}
