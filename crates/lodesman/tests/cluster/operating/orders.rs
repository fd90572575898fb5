//! `release shift`, `promote`, `rollback` and `status`.

use lodesman_testkit::cluster;
use lodesman_testkit::{Ingress, Load, Lodesman, Request, Service, eventually, eventually_equals};
use serde_json::{Value, json};

use super::{Stage, WEIGHTS, version};
use crate::support::{BINARY, assert_mentions};

const FIGURES: [&str; 6] =
    ["isStable", "configuredPercent", "measuredPercent", "requests", "errorPercent", "readyPods"];
const RULE: &str = r#"new: header("x-tester", "sesame")"#;

#[test]
fn a_rollback_moves_sticky_matched_and_pinned_users() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage
            .offer(
                &new,
                &[
                    ("service-match", RULE),
                    ("lodesman/sticky-by", r#"header("x-user")"#),
                    ("affinity", "cookie"),
                ],
            )
            .await;
        let shifted = stage.release("shift app new=50").await.success();
        assert_mentions(&shifted, "is now `pin`");
        assert_mentions(&shifted, "Applied by 2 replicas");

        let mut users = vec![Request::get("/").header("x-tester", "sesame")];
        for user in (0..12).map(|user| Request::get("/").header("x-user", &user.to_string())) {
            let versions = stage.answering(&user).await;
            assert_eq!(versions.len(), 1, "a user changes version");
            users.extend((versions == ["new"]).then_some(user));
        }
        let cookie = stage.replicas[0].send(&users[1]).await.header("set-cookie").unwrap();
        users.push(Request::get("/").header("cookie", cookie.split(';').next().unwrap()));
        let told = stage.replicas[0].probe("/releases/default").await.unwrap().text();
        assert!(told.contains("\"revision\":\"") && !told.contains("sesame"), "{told}");

        for (order, version) in [
            ("shift app new=50", "new"),
            ("rollback app", "old"),
            ("promote app new", "new"),
            ("rollback app", "old"),
        ] {
            let had_rule =
                !stage.annotation("nginx.ingress.kubernetes.io/service-match").await.is_null();
            let printed = stage.release(order).await.success();
            assert_eq!(
                printed.contains(&format!("Removed the rule {RULE}")),
                had_rule && version == "old",
                "{printed}"
            );
            for user in &users {
                assert_eq!(stage.answering(user).await, [version], "after {order}");
            }
        }
    });
}

#[test]
fn a_dry_run_and_a_refusal_write_nothing() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[("argocd.argoproj.io/tracking-id", "shop")]).await;
        let rehearsal = stage.release("shift app new=0.5 --dry-run").await;
        assert_mentions(&rehearsal.stderr, "Argo CD owns this Ingress");
        assert_mentions(&rehearsal.success(), "+ new: 5, old: 995");
        assert_mentions(
            &stage.release("run app new --dry-run").await.success(),
            "+ new: 5, old: 95",
        );
        assert_mentions(
            &stage.release("promote nope new").await.failure(),
            "there is no Ingress nope",
        );
        stage.cluster.api.apply(&Service::new("new").unready_endpoint(new.address())).await;
        assert_mentions(
            &stage.release("shift app new=5").await.failure(),
            "new has no ready endpoint",
        );
        assert_eq!(stage.annotation(WEIGHTS).await, Value::Null);
        stage.release("shift app new=5 --force").await.success();
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 5, old: 95");
    });
}

#[test]
fn a_replica_that_lags_is_named() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let deaf =
            Lodesman::builder(BINARY).with(&Ingress::new("app").prefix("/", "old")).start().await;
        let (good, deaf) = (stage.replicas[0].healthz_address(), deaf.healthz_address());
        let failure = stage
            .release(&format!("rollback app --replica {good} --replica {deaf} --timeout 500ms"))
            .await
            .failure();
        assert_mentions(&failure, "the change is written, but");
        assert_mentions(&failure, &format!("the replica {deaf} "));
    });
}

#[test]
fn an_ingress_that_no_replica_serves_is_not_confirmed() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let foreign =
            Ingress::new("foreign").class(Some("other")).prefix("/", "old").prefix("/", "new");
        stage.cluster.api.apply(&foreign).await;
        let failure = stage.release("promote foreign old --timeout 100ms").await.failure();
        assert_mentions(&failure, "the change is written, but");
        // With no replica at all there is nobody to wait for.
        let alone = stage.release("promote foreign old --controller-namespace kube-system").await;
        assert_mentions(&alone.stderr, "none has confirmed the change");
        alone.success();
    });
}

#[test]
fn status_sums_the_replicas_and_warns_of_placement() {
    Stage::test(async |stage| {
        let new = version("new", |count| (if count % 5 == 0 { 500 } else { 200 }, 20));
        let ingress =
            Ingress::new("shop").host("shop.example.com").prefix("/", "old").prefix("/", "new");
        stage.deploy(&new).await;
        stage.cluster.api.apply(&ingress).await;
        place(stage, "no node has room").await;
        stage.release("shift shop new=25").await.success();
        stage.answering(&Request::get("/").host("shop.example.com")).await;

        // A request is counted just after its answer.
        let mut versions = Value::Null;
        let expected = json!([[true, 75.0, 75.0, 30, 0.0, 1], [false, 25.0, 25.0, 10, 20.0, 1]]);
        eventually_equals("the figures", expected, async || {
            let status = stage.release("status shop --window 100ms -o json").await.success();
            versions =
                serde_json::from_str::<Value>(&status).unwrap()["releases"][0]["versions"].take();
            json!([0, 1].map(|index| FIGURES.map(|key| &versions[index][key])))
        })
        .await;
        let new = &versions[1];
        assert!(
            new["p50Seconds"].as_f64().unwrap() > 0.019 && new["zones"] == json!(["zone-a"]),
            "{new}"
        );
        let text = stage.release("status --window 100ms").await.success();
        assert_mentions(&text, "new sits on one node, node-1");
        assert_mentions(&text, "new has a Pending pod, new-2: no node has room");

        let loads = [Load::start(
            stage.replicas[0].http_address(),
            &Request::get("/").host("shop.example.com"),
            1,
        )];
        let watching = stage.spawn("status shop --watch --window 300ms -o json");
        eventually("two lines with rates", async || {
            watching.stdout().matches("\"isIdle\":false").count() > 1
        })
        .await;
        super::finish(loads.into()).await;
    });
}

#[test]
fn status_covers_a_canary_ingress() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let [primary, canary] = [("blog", "old"), ("blog-canary", "new")].map(|(name, service)| {
            Ingress::new(name).host("blog.example.com").prefix("/", service)
        });
        stage.cluster.api.apply(&primary).await;
        stage
            .cluster
            .api
            .apply(&canary.annotation("canary", "true").annotation("canary-weight", "30"))
            .await;
        for name in ["blog", "blog-canary"] {
            let text = stage.release(&format!("status {name} --window 100ms")).await.success();
            assert!(
                text.contains("read-only") && text.contains("30%") && !text.contains("default/app"),
                "{text}"
            );
        }
        assert_mentions(&stage.release("promote blog-canary new").await.failure(), "only watched");
    });
}

/// Puts `new`'s endpoint on a node, and gives it a Pending pod.
pub(super) async fn place(stage: &Stage<'_>, reason: &str) {
    let api = &stage.cluster.api;
    let endpoints =
        json!([{"addresses": [cluster::POD_IP], "nodeName": "node-1", "zone": "zone-a"}]);
    api.patch(
        "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/new-0",
        &json!({"endpoints": endpoints}),
    )
    .await;
    api.patch(
        "/api/v1/namespaces/default/services/new",
        &json!({"spec": {"selector": {"app": "new"}}}),
    )
    .await;
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new-2", "namespace": "default", "labels": {"app": "new"}},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    });
    api.create(&pod).await;
    let conditions = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": reason}]);
    api.patch(
        "/api/v1/namespaces/default/pods/new-2/status",
        &json!({"status": {"conditions": conditions}}),
    )
    .await;
}
