//! What the chart makes of its values, which needs no cluster.

use std::collections::HashSet;
use std::fs;

use lodesman_scheduler::config::Config;
use lodesman_testkit::cluster::{Output, run};
use lodesman_testkit::{Certificate, tools};

use super::release::CHART;

#[tokio::test]
async fn the_chart_passes_lint_and_has_the_workspace_s_version() {
    helm(&["lint", "--strict", CHART]).await.success();
    helm(&["lint", "--strict", CHART, "--set", EVERY_OPTION]).await.success();
    let chart = helm(&["show", "chart", CHART]).await.success();
    let version = env!("CARGO_PKG_VERSION");
    for key in ["version", "appVersion"] {
        assert!(chart.lines().any(|line| line == format!("{key}: {version}")), "{chart}");
    }
    let manual = fs::read_to_string(format!("{CHART}/../../docs/install.md")).unwrap();
    assert!(manual.contains(&format!("/lodesman:{version}")), "the manual builds another version");
}

#[tokio::test]
async fn typos_wrong_types_and_contradictions_are_refused_by_name() {
    for (values, complaint) in [
        ("controler.replicaCount=3", "controler"),
        ("controller.service.typ=NodePort", "'typ'"),
        ("controller.replicaCount=two", "replicaCount"),
        ("controller.service.type=Nodeport", "type"),
        ("controller.containerPort.http=70000", "containerPort"),
        ("controller.containerPort.https=8443", "must all differ"),
        ("controller.config.hsts.preload=true", "hsts"),
        ("controller.podLabels.tier=1", "podLabels"),
        ("controller.extraArgs.default-ssl-certificate=bare", "default-ssl-certificate"),
        ("controller.extraArgs.watch-namespace=shop", "controller.scope.namespace"),
        ("controller.scope.namespace=shop", "needs controller.scope.enabled"),
        ("controller.shutdownGracePeriod=60", "must exceed 300"),
        ("controller.config.worker-shutdown-timeout=10m", "must exceed 630"),
        ("controller.serviceAccount.create=false", "serviceAccount.name"),
        ("controller.admissionWebhooks.existingSecret=mine", "needs caBundle"),
        ("tcp.443=shop/db:5432", "own ports"),
        ("controller.trustedCAs=ca.crt", "trustedCAs"),
        ("udp.53=dns", "53"),
        ("gateway.class=mine", "'class'"),
        ("gateway.controllerName=lodesman", "controllerName"),
        ("gateway.createClass=maybe", "createClass"),
        ("gateway.service.type=ExternalName", "type"),
        ("gateway.enabled=true,controller.enabled=false", "needs controller.enabled"),
        ("gateway.enabled=true,gateway.service=null", "--reset-then-reuse-values"),
        (
            "gateway.enabled=true,controller.extraArgs.gateway-service-type=a",
            "gateway.service.type",
        ),
        ("gateway.enabled=true,controller.extraArgs.gateway-service-selector=a", "pods' labels"),
        ("releases.replicas=3", "'replicas'"),
        ("releases.enabled=true,controller.enabled=false", "needs controller.enabled"),
        ("releases.enabled=true,controller.scope.enabled=true", "never held"),
        ("releases.enabled=true,releases.webhook.existingSecret=mine", "webhook.existingSecret"),
        ("releases.enabled=true,releases.serviceAccount.create=false", "serviceAccount.name"),
        (
            "scheduler.enabled=true,scheduler.webhook.enabled=true,scheduler.webhook.schedulerName=typo",
            "must be a profile",
        ),
        ("scheduler.replicas=3", "'replicas'"),
        ("scheduler.enabled=true,scheduler.extraArgs.secure-port=0", "scheduler.containerPort"),
        ("scheduler.enabled=true,scheduler.config.leaderElection.leaderElect=false", "must be 1"),
    ] {
        let refusal = template("lodesman", &["--set", values]).await.failure();
        assert!(refusal.contains(complaint), "{values}: {refusal}");
    }
}

#[tokio::test]
async fn trusted_authorities_are_mounted_and_a_change_replaces_the_pods() {
    let value = format!("controller.trustedCAs={}", Certificate::covering(&["ca.test"]).pem());
    let objects = template("lodesman", &["--set-literal", &value]).await.success();
    for expected in [
        "--trusted-ca-file=/etc/lodesman/authorities/ca.crt",
        "mountPath: /etc/lodesman/authorities",
        "ca.crt: \"-----BEGIN CERTIFICATE-----\\n",
        "checksum/authorities: ",
    ] {
        assert!(objects.contains(expected), "{expected}: {objects}");
    }
}

#[tokio::test]
async fn tcp_and_udp_services_get_their_flags_ports_and_rights() {
    let values = "tcp.22=shop/git:ssh::PROXY,udp.5353=shop/dns:53,controller.scope.enabled=true,\
        controller.scope.namespace=shop,controller.service.nodePorts.tcp.22=30022";
    let objects = template("lodesman", &["--set", values]).await.success();
    for expected in [
        "--tcp-services-configmap=default/lodesman-tcp",
        "--udp-services-configmap=default/lodesman-udp",
        "\"22\": \"shop/git:ssh::PROXY\"",
        "targetPort: 22-tcp\n      nodePort: 30022",
        "containerPort: 5353\n              name: 5353-udp\n              protocol: UDP",
        "value: \"22\"",
        "- lodesman-udp",
    ] {
        assert!(objects.contains(expected), "{expected}: {objects}");
    }
}

#[tokio::test]
async fn the_scheduler_s_pods_are_replaced_only_for_settings_that_it_cannot_reload() {
    let deployment = async |value: &str| {
        let values = format!("scheduler.enabled=true,scheduler.config.{value}");
        let only = "--show-only=templates/scheduler/deployment.yaml";
        template("lodesman", &["--set", &values, only]).await.success()
    };
    let usual = deployment("percentageOfNodesToScore=10").await;
    assert_eq!(deployment("profiles[0].schedulerName=packer").await, usual);
    for fixed in ["clientConnection.qps=7", "leaderElection.leaseDuration=1m"] {
        assert_ne!(deployment(fixed).await, usual, "{fixed}");
    }
}

#[tokio::test]
async fn the_packing_preset_is_the_example_s_profile_and_keeps_a_profile_s_own_settings() {
    let render = async |values: &str| {
        let values = format!("scheduler.enabled=true,scheduler.packing=true,{values}");
        let only = "--show-only=templates/scheduler/configmap.yaml";
        template("lodesman", &["--set", &values, only]).await
    };
    let plan = |text: &str| {
        let (config, reports) = Config::read(&"config.yaml".into(), text.as_bytes(), None);
        assert_eq!(reports, [], "{text}");
        config.unwrap().plan
    };
    let rendered = async |values: &str| {
        plan(render(values).await.success().split_once("config.yaml: |\n").unwrap().1)
    };
    let example = include_str!("../../../../../examples/scheduling/packing.yaml");
    assert_eq!(rendered("scheduler.config.profiles=null").await, plan(example));

    let profile = "scheduler.config.profiles[0]";
    let fit = format!("{profile}.pluginConfig[0].name=NodeResourcesFit,{profile}.pluginConfig[0]");
    let own = format!("{profile}.percentageOfNodesToScore=50,{fit}.args.scoringStrategy");
    let expected = example
        .replace("Score: 100", "Score: 50")
        .replace("MostAllocated}", "MostAllocated, resources: [{name: cpu}]}");
    assert_eq!(rendered(&format!("{own}.resources[0].name=cpu")).await, plan(&expected));
    let refusal = render(&format!("{own}.type=LeastAllocated")).await.failure();
    assert!(refusal.contains("scheduler.packing needs"), "{refusal}");
}

#[tokio::test]
async fn the_longest_release_names_give_names_that_fit_and_differ() {
    let mut seen = HashSet::new();
    for last in ["a", "b"] {
        let release = format!("1.{}{last}", "x".repeat(50));
        let objects = template(&release, &["--set", EVERY_OPTION]).await.success();
        let names = identities(&objects);
        assert!(names.iter().any(|(kind, _)| kind == "ServiceMonitor"), "{names:?}");
        for (kind, name) in names {
            assert!(name.len() <= 63 && !name.contains('.'), "{kind} {name}");
            assert!(name.starts_with(char::is_alphabetic), "{kind} {name}");
            assert!(seen.insert((kind.clone(), name.clone())), "{kind} {name} is made twice");
        }
    }
}

#[tokio::test]
async fn with_a_certificate_from_elsewhere_every_render_is_the_same() {
    let authority = Certificate::covering(&["lodesman-admission.default.svc"]).pem();
    for (webhook, others, name) in [
        ("controller.admissionWebhooks", "releases.enabled=false", "admission"),
        (
            "releases.webhook",
            "releases.enabled=true,controller.admissionWebhooks.enabled=false",
            "releases",
        ),
    ] {
        for (values, source, secret) in [
            (
                format!("{webhook}.certManager.enabled=true"),
                format!("inject-ca-from: default/lodesman-{name}\n"),
                format!("secretName: \"lodesman-{name}-issued\""),
            ),
            (
                format!("{webhook}.existingSecret=mine,{webhook}.caBundle={authority}"),
                "caBundle: LS0t".to_owned(),
                "secretName: \"mine\"".to_owned(),
            ),
        ] {
            let arguments = ["--set", others, "--set", &values];
            let render = async || template("lodesman", &arguments).await.success();
            let objects = render().await;
            assert!(objects.contains(&source) && objects.contains(&secret), "{objects}");
            assert!(!objects.contains("kind: Secret"), "{objects}");
            assert_eq!(objects, render().await);
        }
    }
}

#[tokio::test]
async fn the_release_controller_is_off_by_default_and_its_webhook_fails_open() {
    assert!(!template("lodesman", &[]).await.success().contains("lodesman-releases"));
    let objects = template("lodesman", &["--set=releases.enabled=true"]).await.success();
    let secret = object(&objects, "Secret", "lodesman-releases");
    let authority = secret.lines().find_map(|line| line.strip_prefix("  ca.crt: ")).unwrap();
    let webhook = object(&objects, "MutatingWebhookConfiguration", "default-lodesman-releases");
    for expected in [
        "failurePolicy: Ignore",
        "timeoutSeconds: 3",
        "{key: pod-template-hash, operator: Exists}",
        "NotIn\n          values: [\"kube-system\",\"default\"]",
        &format!("caBundle: {authority}"),
    ] {
        assert!(webhook.contains(expected), "{expected}: {webhook}");
    }
    assert!(object(&objects, "Deployment", "lodesman-releases").contains("replicas: 2"));
    assert!(
        object(&objects, "PodDisruptionBudget", "lodesman-releases")
            .contains("component: releases")
    );

    let job = object(&objects, "Job", "lodesman-releases-open-gates");
    for expected in [
        "helm.sh/hook: pre-delete",
        "serviceAccountName: lodesman-releases-open-gates",
        "--delete-webhook=default-lodesman-releases",
    ] {
        assert!(job.contains(expected), "{expected}: {job}");
    }
    // Otherwise the webhook's Service would select the Job's pod.
    assert!(!job.contains("component: releases\n"), "{job}");
}

#[tokio::test]
async fn the_release_controller_follows_the_scope_and_the_proxies_gain_no_write() {
    let render = async |is_enabled: bool| {
        let values = format!(
            "releases.enabled={is_enabled},controller.scope.enabled=true,controller.scope.namespace=shop"
        );
        template("lodesman", &["--set", &values]).await.success()
    };
    let (without, with) = (render(false).await, render(true).await);
    for (kind, name, expected) in [
        ("Deployment", "lodesman-releases", "--watch-namespace=shop"),
        ("Job", "lodesman-releases-open-gates", "--watch-namespace=shop"),
        ("MutatingWebhookConfiguration", "default-lodesman-releases", "metadata.name: \"shop\""),
        ("Role", "default-lodesman-releases", "namespace: shop"),
        ("Role", "default-lodesman-releases-open-gates", "namespace: shop"),
        ("ClusterRole", "default-lodesman-releases-open-gates", "- default-lodesman-releases\n"),
        ("ClusterRole", "default-lodesman-releaser", "[pods/status], verbs: [patch]"),
        ("Role", "lodesman-releaser", "[configmaps], verbs: [list]"),
    ] {
        let found = object(&with, kind, name);
        assert!(found.contains(expected), "{expected}: {found}");
    }
    let wide = ("ClusterRole".to_owned(), "default-lodesman-releases".to_owned());
    assert!(!identities(&with).contains(&wide), "{with}");

    for kind in ["ClusterRole", "Role"] {
        let name = "default-lodesman-controller";
        assert_eq!(object(&with, kind, name), object(&without, kind, name));
    }
    let gained = "  - apiGroups:\n    - \"\"\n    resources:\n    - configmaps\n    verbs:\n    - list\n    - watch\n";
    let own = |objects| object(objects, "Role", "lodesman-controller");
    assert_eq!(own(&with).split_once(gained).map(|(a, b)| [a, b].concat()).unwrap(), own(&without));
}

#[tokio::test]
async fn gateway_api_is_off_by_default_and_its_class_is_made_only_where_it_can_be() {
    let has_crd = "--api-versions=gateway.networking.k8s.io/v1/GatewayClass";
    // An upgrade with `--reuse-values` has no `gateway` at all.
    for values in ["releases.enabled=true", "gateway=null"] {
        let objects = template("lodesman", &["--set", values, has_crd]).await.success();
        assert!(
            !objects.contains("gateway.networking") && !objects.contains("--gateway"),
            "{values}"
        );
    }
    for (wish, cluster, is_made) in [
        ("auto", has_crd, true),
        ("auto", "--api-versions=v1", false),
        ("true", "--api-versions=v1", true),
        ("false", has_crd, false),
    ] {
        let values = format!("gateway.enabled=true,gateway.createClass={wish}");
        let objects = template("lodesman", &["--set", &values, cluster]).await.success();
        assert_eq!(objects.contains("kind: GatewayClass"), is_made, "{wish} with {cluster}");
    }
}

#[tokio::test]
async fn gateway_values_reach_the_flags_the_class_and_every_role() {
    let values = "gateway.enabled=true,gateway.createClass=true,gateway.className=inner,\
        gateway.controllerName=example.com/inner,gateway.service.type=NodePort,releases.enabled=true";
    let objects = template("lodesman", &["--set", values]).await.success();
    for (kind, name, expected) in [
        ("GatewayClass", "inner", "controllerName: \"example.com/inner\""),
        ("Deployment", "lodesman-controller", "--gateway-controller-name=example.com/inner"),
        ("Deployment", "lodesman-controller", "--gateway-service-type=NodePort"),
        ("ClusterRole", "default-lodesman-controller", "- httproutes/status\n"),
        ("ClusterRole", "default-lodesman-releases", "- grpcroutes\n"),
        ("ClusterRole", "default-lodesman-releaser", "grpcroutes], verbs: [get, list, patch]"),
        ("Role", "lodesman-controller", "- delete"),
    ] {
        let found = object(&objects, kind, name);
        assert!(found.contains(expected), "{expected}: {found}");
    }
    // The proxies may change Services only in their own namespace.
    let everywhere = object(&objects, "ClusterRole", "default-lodesman-controller");
    assert!(!everywhere.contains("- delete"), "{everywhere}");
}

#[tokio::test]
async fn side_by_side_a_sharing_gateway_learns_the_address_that_no_ingress_is_given() {
    let file = format!("--values={CHART}/values-side-by-side.yaml");
    let objects = template("lodesman", &[&file, "--set=gateway.enabled=true"]).await.success();
    assert!(objects.contains("--publish-service=default/lodesman-controller"), "{objects}");
    assert!(!objects.contains("ingresses/status"), "{objects}");
}

#[tokio::test]
async fn a_disabled_part_leaves_no_object() {
    let off = "controller.enabled=false,gateway.enabled=false,\
               releases.enabled=false,scheduler.enabled=false";
    let arguments = ["--set", EVERY_OPTION, "--set", off];
    assert_eq!(template("lodesman", &arguments).await.success().trim(), "");
}

#[tokio::test]
async fn the_scheduler_s_lease_and_rollout_never_let_two_place_the_same_pods() {
    let render = async |values: &str| {
        let values = format!("scheduler.enabled=true,controller.enabled=false,{values}");
        template("lodesman", &["--set", &values]).await.success()
    };
    for (values, namespace, name) in [
        ("profiles[0].schedulerName=packer", "default", "lodesman-scheduler"),
        ("profiles[0].schedulerName=default-scheduler", "kube-system", "kube-scheduler"),
        ("profiles=null", "kube-system", "kube-scheduler"),
        ("leaderElection.resourceName=mine", "default", "mine"),
    ] {
        let objects = render(&format!("scheduler.config.{values}")).await;
        for expected in [
            format!("-resource-namespace={namespace}\n"),
            format!("-resource-name={name}\n"),
            format!("resourceNames:\n    - {name}\n"),
        ] {
            assert!(objects.contains(&expected), "{values}: no {expected} in {objects}");
        }
    }
    let lone =
        render("scheduler.replicaCount=1,scheduler.config.leaderElection.leaderElect=false").await;
    assert!(lone.contains("type: Recreate") && !lone.contains("leases"), "{lone}");
}

const EVERY_OPTION: &str = "controller.metrics.serviceMonitor.enabled=true,\
                            controller.admissionWebhooks.certManager.enabled=true,\
                            controller.autoscaling.enabled=true,\
                            controller.networkPolicy.enabled=true,\
                            controller.metrics.prometheusRule.enabled=true,\
                            controller.metrics.dashboard.enabled=true,\
                            controller.addHeaders.A=b,\
                            defaultBackend.enabled=true,\
                            gateway.enabled=true,\
                            releases.enabled=true,\
                            releases.metrics.serviceMonitor.enabled=true,\
                            releases.webhook.certManager.enabled=true,\
                            scheduler.enabled=true,\
                            scheduler.metrics.serviceMonitor.enabled=true,\
                            scheduler.webhook.enabled=true,\
                            scheduler.webhook.certManager.enabled=true,\
                            controller.ingressClassResource.enabled=false";

pub async fn template(release: &str, arguments: &[&str]) -> Output {
    helm(&[&["template", release, CHART, "--namespace=default"], arguments].concat()).await
}

async fn helm(arguments: &[&str]) -> Output {
    run(tools::HELM.command().unwrap().env("KUBECONFIG", "/dev/null").args(arguments)).await
}

/// The text of one rendered object.
fn object<'o>(objects: &'o str, kind: &str, name: &str) -> &'o str {
    let wanted = [(kind.to_owned(), name.to_owned())];
    let found = objects.split("\n---\n").find(|object| identities(object) == wanted);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {objects}")).trim_end()
}

/// The kind and name of each rendered object.
fn identities(objects: &str) -> Vec<(String, String)> {
    let identity = |object: &str| {
        let field = |prefix| object.lines().find_map(|line| line.strip_prefix(prefix));
        Some((field("kind: ")?.to_owned(), field("  name: ")?.trim_matches('"').to_owned()))
    };
    objects.split("\n---\n").filter_map(identity).collect()
}
