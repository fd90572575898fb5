//! The CRDs or the rights are missing, arrive later, or cannot be read for a moment.

use lodesman_testkit::cluster::{self, Cluster, Relay, Treatment};
use lodesman_testkit::{Lodesman, Service, eventually, eventually_equals};
use serde_json::{Value, json};

use super::{VERSION, path, prepare, proxy, route, sharing_gateway, shows, warnings};
use crate::support::{answer, assert_mentions, install_app, site, visit};

const GROUP: &str = "gateway.networking.k8s.io";

#[test]
fn it_is_silent_without_the_crds_and_serves_them_when_they_arrive() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.create_namespace("edge").await;
        let relay = Relay::start(cluster);
        let behind_relay = || proxy(cluster).env("KUBECONFIG", relay.kubeconfig());
        let first = behind_relay().start().await;
        let is_look = |line: &str| line.contains("/v1/gateways?") && line.contains("limit=1");
        assert_eq!(relay.count(|line| line.contains(GROUP) && !is_look(line)), 0);
        assert_eq!(relay.count(|line| line.contains("/v1/namespaces?")), 0);

        // One kind stays missing for now.
        let _app = prepare(cluster).await;
        let definition = format!("crd/udproutes.{GROUP}");
        cluster.kubectl(&["delete", &definition]).await;
        cluster.api.apply(&sharing_gateway("main")).await;
        cluster.api.apply(&route("shop", "main", "app")).await;
        first.eventually_answers(&visit("shop"), "app").await;
        assert_eq!(warnings(&first), [""; 0]);

        // An error is not taken for a missing CRD, neither in the first look nor in a list.
        for failing in ["/v1/gateways?", "/v1/httproutes?", "/edge/services?"] {
            let is_failing = move |line: &str| line.contains(failing) && !line.contains("watch=");
            relay.treat(move |line| match is_failing(line) {
                true => Treatment::Refuse(500),
                false => Treatment::Pass,
            });
            let before = relay.count(is_failing);
            let replica = behind_relay().spawn();
            eventually("three tries", async || relay.count(is_failing) >= before + 3).await;
            let readiness = async || replica.probe("/readyz").await.unwrap().status;
            assert_eq!(readiness().await, 503, "{failing}");
            relay.treat(|_| Treatment::Pass);
            eventually_equals("its readiness", 200, readiness).await;
            assert_eq!(replica.send(&visit("shop")).await.outcome(), "app");
        }

        cluster.install_gateway_api().await;
        let mut late = route("late", "main", "app");
        late["kind"] = "UDPRoute".into();
        late["spec"].as_object_mut().unwrap().remove("hostnames");
        cluster.api.apply(&late).await;
        let reason = "/status/parents/0/conditions/0/reason";
        shows(cluster, "udproutes/late", reason, json!("NotAllowedByListeners")).await;
    });
}

#[test]
fn it_is_silent_without_rights_and_fails_closed_with_some_of_them() {
    cluster::test(async |cluster| {
        let app = prepare(cluster).await;
        cluster.api.apply(&site("plain")).await;
        let mut gateway = sharing_gateway("main");
        let untrusted = json!({"key": "tier", "operator": "NotIn", "values": ["untrusted"]});
        gateway["spec"]["listeners"][0]["allowedRoutes"] = json!({"namespaces": {"from": "Selector", "selector": {"matchExpressions": [untrusted]}}});
        cluster.api.apply(&gateway).await;
        cluster.api.apply(&route("shop", "main", "app")).await;
        let others = ["services", "secrets", "configmaps", "events", "endpointslices", "leases"];
        let ingresses = ["ingresses", "ingresses/status", "ingressclasses"];
        grant(cluster, "old", &[&others[..], &ingresses].concat()).await;
        let kubeconfig = cluster.kubeconfig_of("edge", "proxy").await;
        let start = async || proxy(cluster).env("KUBECONFIG", &kubeconfig).start().await;

        let mut old = start().await;
        assert_eq!(old.send(&visit("plain")).await.outcome(), "app");
        assert_eq!(old.send(&visit("shop")).await.status, 404);
        old.stop().await;
        assert_eq!(warnings(&old), [""; 0]);

        let kinds = ["gatewayclasses", "gateways", "listenersets", "referencegrants", "*/status"];
        let routes = ["httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes"];
        grant(cluster, "most", &[kinds, routes].concat()).await;
        let partial = start().await;
        assert_eq!(partial.send(&visit("shop")).await.status, 404);

        // The selector might exclude the route's namespace, whose labels cannot be read.
        grant(cluster, "policies", &["backendtlspolicies"]).await;
        let reason = "/status/parents/0/conditions/0/reason";
        shows(cluster, "httproutes/shop", reason, json!("NotAllowedByListeners")).await;
        grant(cluster, "namespaces", &["namespaces"]).await;
        partial.eventually_answers(&visit("shop"), "app").await;
        for kind in ["backendtlspolicies", "namespaces"] {
            let complaint = format!("may not list and watch {kind}");
            assert_eq!(partial.process.stderr().matches(&complaint).count(), 1, "{complaint}");
        }
        drop(partial);

        gateway["spec"]["listeners"][0]["allowedRoutes"] = json!({"namespaces": {"from": "All"}});
        cluster.api.apply(&gateway).await;
        cluster.api.create_namespace("team").await;
        cluster.api.apply(&Service::new("app").namespace("team").endpoint(app.address())).await;
        let mut guest = route("guest", "main", "app");
        guest["metadata"]["namespace"] = "team".into();
        guest["spec"]["parentRefs"][0]["namespace"] = "default".into();
        cluster.api.apply(&guest).await;
        only_watched_namespaces_count(cluster).await;
    });
}

async fn only_watched_namespaces_count(cluster: &Cluster) {
    let outcomes = async |proxy: &Lodesman| {
        [proxy.send(&visit("shop")).await.outcome(), proxy.send(&visit("guest")).await.outcome()]
    };
    let mut scoped = proxy(cluster).argument("--watch-namespace=default").start().await;
    assert_eq!(outcomes(&scoped).await, ["app", "404"]);
    scoped.stop().await;

    cluster.kubectl(&["label", "namespace/default", "served=yes"]).await;
    let flags = ["--watch-namespace-selector=served=yes", "--election-id=selective"];
    let selective = proxy(cluster).arguments(flags).start().await;
    assert_eq!(outcomes(&selective).await, ["app", "404"]);
    let guest = format!("/apis/{VERSION}/namespaces/team/httproutes/guest");
    let parents =
        async || cluster.api.get(&guest).await["status"]["parents"].as_array().map(Vec::len);
    for (label, outcome, count) in [("served=yes", "app", 1), ("served-", "404", 0)] {
        cluster.kubectl(&["label", "namespace/team", label]).await;
        selective.eventually_answers(&visit("guest"), outcome).await;
        eventually_equals("the parents in its status", Some(count), parents).await;
    }

    let explained = answer(cluster, &["explain", "request", "http://shop.example.com/"]).await;
    assert_mentions(&explained.success(), "default/shop");
    let missing = json!({"spec": {"rules": [{"backendRefs": [{"name": "gone", "port": 80}]}]}});
    cluster.api.patch(&path("httproutes/shop"), &missing).await;
    let checked = answer(cluster, &["check"]).await;
    let said = checked.stdout + &checked.stderr;
    assert_mentions(&said, "HTTPRoute default/shop");
    assert!(!said.contains("no address"), "{said}");
}

/// Gives the account `edge/proxy` all rights to these resources, and waits until they hold.
async fn grant(cluster: &Cluster, role: &str, resources: &[&str]) {
    let account = json!({"name": "proxy", "namespace": "edge"});
    let rbac = |kind: &str| -> Value {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": role}})
    };
    let (mut rules, mut binding) = (rbac("ClusterRole"), rbac("ClusterRoleBinding"));
    rules["rules"] = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]);
    binding["roleRef"] =
        json!({"kind": "ClusterRole", "name": role, "apiGroup": "rbac.authorization.k8s.io"});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "proxy", "namespace": "edge"}]);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account});
    for object in [account, rules, binding] {
        cluster.api.apply(&object).await;
    }
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {
            "user": "system:serviceaccount:edge:proxy",
            "resourceAttributes": {"verb": "list", "resource": resources[0]},
        },
    });
    let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    eventually("the right holds", async || {
        cluster.api.post(reviews, &review).await["status"]["allowed"] == true
    })
    .await;
}
