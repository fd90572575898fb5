//! A Deployment's releases on the page and in `release status`, from a state written by hand.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Browser, Ingress, Manifest, Port, eventually_equals};
use serde_json::{Value, json};

use super::{
    super::{Stage, version},
    MARKUP, fits_a_phone, shows,
};
use crate::support::assert_mentions;

const CARD: &str = "[aria-label='deploy/shop']";

#[test]
fn the_page_finds_a_deployment_in_another_namespace() {
    super::test(async |cluster| {
        let (stage, port) = (Stage::start(cluster).await, Port::reserve());
        let mut ui = stage.spawn(&format!("ui --port {}", port.number()));
        ui.listening_on(port.address()).await;
        let browser = Browser::open(&format!("http://{}/", port.address())).await;
        shows(&browser, "#place", "all namespaces").await;

        cluster.api.create_namespace("store").await;
        let uid = deploy(cluster, "shop").await;
        deploy(cluster, "remade").await;
        store(cluster, "remade", &json!("an-earlier-uid"), "judging").await;
        store(cluster, "shop", &uid, "judging").await;
        let within = |selector| format!("{CARD} {selector}");
        shows(&browser, &within(".latest"), "step 2 of 2 at 40% (50% is capped)").await;
        shows(&browser, &within(".namespace"), "store").await;
        shows(&browser, &within(".waiting"), "too few requests").await;
        shows(&browser, &within("tbody"), "shop-ccc").await;
        assert_eq!(browser.evaluate("document.querySelectorAll('.release').length").await, 1);
        browser.click(&within("summary")).await;
        shows(&browser, &within(".history"), &format!("9 of 20 failed {MARKUP}")).await;
        assert_eq!(browser.evaluate("document.images.length").await, 0, "text became markup");
        fits_a_phone(&browser, "deployment").await;

        let text = stage.release("status deploy/shop -n store --window 100ms").await.success();
        assert_mentions(&text, "judging, step 2 of 2 at 40% (50% is capped");
        assert_mentions(&text, "9 of 20 failed");
        let refusal = stage.release("rollback deployment.apps/shop -n store").await.stderr;
        assert_mentions(&refusal, "kubectl rollout undo deployment/shop -n store");

        store(cluster, "shop", &uid, "failed").await;
        shows(&browser, &within(".latest"), "Failed: revision 3 (shop:3)").await;
        assert_eq!(browser.complaints().await, json!([]));

        store(cluster, "other", &deploy(cluster, "other").await, "judging").await;
        let port = Port::reserve();
        let mut ui = stage.spawn(&format!("ui deploy/shop -n store --port {}", port.number()));
        ui.listening_on(port.address()).await;
        let browser = Browser::open(&format!("http://{}/", port.address())).await;
        shows(&browser, "#place", "Deployment store/shop").await;
        shows(&browser, &within(".latest"), "Failed: revision 3 (shop:3)").await;
        assert_eq!(browser.evaluate("document.querySelectorAll('.release').length").await, 1);
    });
}

#[test]
fn waiting_exits_by_the_verdict() {
    Stage::test(async |stage| {
        let cluster = stage.cluster;
        cluster.api.create_namespace("store").await;
        let uid = deploy(cluster, "shop").await;
        // No controller manager runs here, so the test notes the revision in its place.
        let path = "/apis/apps/v1/namespaces/store/deployments/shop";
        let annotate = async |name: &str, value: &str| {
            let patch = json!({"metadata": {"annotations": {name: value}}});
            let generation = cluster.api.patch(path, &patch).await["metadata"]["generation"].take();
            let status = json!({"status": {"observedGeneration": generation}});
            cluster.api.patch(&format!("{path}/status"), &status).await;
        };
        annotate("deployment.kubernetes.io/revision", "3").await;
        let wait = async || stage.release("status deploy/shop -n store --wait -o json").await;
        store(cluster, "shop", &uid, "passed").await;
        let unvouched = wait().await;
        assert_eq!(unvouched.status.code(), Some(1));
        assert_mentions(&unvouched.stderr, "--controller-namespace");
        stage
            .release("status deploy/shop -n store --wait --controller-namespace default")
            .await
            .success();

        // Once a webhook shows where the controller runs, a newer state elsewhere counts for nothing.
        register_controller(cluster).await;
        plant_a_copy(cluster).await;
        for (phase, code) in [
            ("awaiting", 0),
            ("passed", 0),
            ("skipped", 3),
            ("failed", 1),
            ("withdrawn", 1),
            ("undecided", 3),
        ] {
            store(cluster, "shop", &uid, phase).await;
            let output = wait().await;
            let report: Value = serde_json::from_str(&output.stdout).unwrap();
            assert_eq!((output.status.code(), &report["outcome"]), (Some(code), &json!(phase)));
        }
        annotate("lodesman/canary", "false").await;
        let output = wait().await;
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(&output.stderr, "is not annotated");
    });
}

#[test]
fn status_measures_each_revision_apart() {
    Stage::test(async |stage| {
        let (cluster, old) = (stage.cluster, cluster::echo("shop"));
        let new = version("new", |_| (500, 0));
        cluster.api.create_namespace("store").await;
        let mut held = new.objects().pop().unwrap();
        held["metadata"]["labels"]["kubernetes.io/service-name"] = json!("shop");
        held["endpoints"][0]["conditions"] = json!({"ready": false, "serving": false});
        held["endpoints"][0]["targetRef"] = json!({"kind": "Pod", "name": "shop-ccc-1"});
        for mut object in [old.objects(), Ingress::to("shop").objects(), vec![held]].concat() {
            object["metadata"]["namespace"] = json!("store");
            cluster.api.apply(&object).await;
        }
        let uid = deploy(cluster, "shop").await;
        store(cluster, "shop", &uid, "judging").await;
        let loads = stage.load().await;
        eventually_equals("each revision's errors", json!([0.0, 100.0]), async || {
            renew_share(cluster).await;
            let text = stage.release("status -n store --window 500ms -o json").await.success();
            let status: Value = serde_json::from_str(&text).unwrap();
            json!([0, 1].map(|at| &status["deployments"][0]["versions"][at]["errorPercent"]))
        })
        .await;
        drop(loads);
    });
}

/// Its webhook has no rules, so it is never called.
async fn register_controller(cluster: &Cluster) {
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "releases"},
        "webhooks": [{
            "name": "hold.pods.lodesman", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "releases"}},
        }],
    });
    cluster.api.apply(&configuration).await;
}

/// Copies the state of `shop` into another namespace, and makes the copy look newer.
async fn plant_a_copy(cluster: &Cluster) {
    let mut map = cluster.api.get("/api/v1/namespaces/default/configmaps/canary.store.shop").await;
    let mut state: Value = serde_json::from_str(map["data"]["state"].as_str().unwrap()).unwrap();
    state["seen"] = json!(4);
    map["data"]["state"] = state.to_string().into();
    map["metadata"] =
        json!({"name": "planted", "namespace": "kube-public", "labels": map["metadata"]["labels"]});
    cluster.api.create(&map).await;
}

async fn renew_share(cluster: &Cluster) {
    let share = json!({
        "version": 1, "namespace": "store", "deployment": "shop", "revision": "ccc", "stable": "aaa",
        "pods": ["shop-ccc-1"], "percent": "40", "testers": "", "isPromoted": false, "stamp": "1",
        "until": jiff::Timestamp::now() + jiff::SignedDuration::from_secs(10),
    });
    let labels = json!({"lodesman/canary-state": "sharing"});
    let patch = json!({"metadata": {"labels": labels}, "data": {"share": share.to_string()}});
    cluster.api.patch("/api/v1/namespaces/default/configmaps/canary.store.shop", &patch).await;
}

/// Creates an annotated Deployment without pods, and returns its uid.
async fn deploy(cluster: &Cluster, name: &str) -> Value {
    let (labels, containers) = (json!({"app": name}), json!([{"name": "app", "image": "shop:3"}]));
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": "store", "annotations": {"lodesman/canary": "5,50"}},
        "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    });
    cluster.api.create(&deployment).await["metadata"]["uid"].take()
}

async fn store(cluster: &Cluster, name: &str, uid: &Value, phase: &str) {
    let now = jiff::Timestamp::now();
    let failure = json!({"at": now, "what": "failed in step 1 at 5%", "cause": format!("9 of 20 failed {MARKUP}")});
    let state = json!({
        "version": 1, "namespace": "store", "deployment": name, "uid": uid, "seen": 3,
        // No controller renews this state, so it is dated ahead.
        "renewed": now + jiff::SignedDuration::from_hours(1),
        "history": [{"revision": "bbb", "number": 2, "images": ["shop:2"], "phase": "failed", "marks": [failure]}],
        "current": {
            "revision": "ccc", "number": 3, "images": ["shop:3"], "stable": "aaa", "phase": phase,
            "step": 1, "steps": ["5", "50"], "share": "40", "readyPods": {"new": 1, "stable": 4},
            "waiting": "too few requests", "marks": [{"at": now, "what": "step 2 of 2 at 40%"}],
        },
    });
    let labels = json!({"lodesman/canary-of": "store", "lodesman/canary-state": "idle"});
    let stored = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"state": state.to_string()},
        "metadata": {"name": format!("canary.store.{name}"), "namespace": "default", "labels": labels},
    });
    cluster.api.apply(&stored).await;
}
