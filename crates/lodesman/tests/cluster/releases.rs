//! A release as an operator makes it, with kubectl and real Deployments.

use std::collections::BTreeSet;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    IngressClass, Load, Lodesman, Request, Service, eventually, eventually_equals,
};

use crate::support::{
    assert_mentions, events_of, install_app, let_the_leader_write, lodesman, site, visit,
};

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/releases.yaml");

#[test]
fn a_release_and_a_rolling_update_lose_no_request() {
    cluster::test(async |cluster| {
        cluster.run_workloads().await;
        cluster.api.apply(&IngressClass::NGINX).await;
        let proxy = lodesman(cluster).start().await;
        cluster.kubectl(&["apply", "--filename", MANIFEST]).await;
        cluster.kubectl(&["rollout", "status", "deployment/old", "deployment/new"]).await;
        only_these_pods_answer(cluster, &proxy, "old").await;

        canary_cut_over_and_rollback_follow_annotations(cluster, &proxy).await;
        a_rolling_update_replaces_every_pod_under_load(cluster, &proxy).await;
    });
}

#[test]
fn a_route_that_answers_503_beside_a_healthy_member_gets_one_event_and_a_log_line() {
    cluster::test(async |cluster| {
        let (app, new) = (install_app(cluster).await, cluster::echo("new"));
        cluster.api.apply(&new).await;
        let shop = site("shop").prefix("/", "new").annotation("service-weight", "app: 100, new: 0");
        cluster.api.apply(&shop).await;
        let proxy = lodesman(cluster).start().await;
        let_the_leader_write(cluster).await;
        assert!(events_of(cluster, "shop").await.is_empty());

        // Only the endpoints change.
        cluster.api.apply(&Service::new("app").unready_endpoint(app.address())).await;
        proxy.eventually_answers(&visit("shop"), "503").await;
        let words =
            "shop.example.com/ answers 503: `app` has no ready endpoint, and `new` is healthy";
        proxy.eventually_reports(words).await;
        let_the_leader_write(cluster).await;
        let [event] = &events_of(cluster, "shop").await[..] else { panic!("expected one Event") };
        assert_eq!([&event["type"], &event["reason"]], ["Warning", "NoReadyVersion"]);
        assert_mentions(event["message"].as_str().unwrap(), words);
        assert_eq!(proxy.process.stderr().matches(words).count(), 1);

        cluster.api.apply(&app).await;
        proxy.eventually_answers(&visit("shop"), "app").await;
        let_the_leader_write(cluster).await;
        cluster.api.apply(&Service::new("app").unready_endpoint(app.address())).await;
        let lines = async || proxy.process.stderr().matches(words).count();
        eventually_equals("the log lines after a second outage", 2, lines).await;
    });
}

async fn canary_cut_over_and_rollback_follow_annotations(cluster: &Cluster, proxy: &Lodesman) {
    annotate(cluster, r#"service-match=new: header("X-Canary", "yes")"#).await;
    annotate(cluster, "service-weight-").await;
    let tester = Request::get("/").header("X-Canary", "yes");
    let testers = async || served_by_new(proxy, &tester).await;
    eventually_equals("testers who reach the new version", 100, testers).await;
    assert_eq!(served_by_new(proxy, &Request::get("/")).await, 0);

    let load = Load::start(proxy.http_address(), &Request::get("/"), 2);
    annotate(cluster, "service-weight=old: 80, new: 20").await;
    annotate(cluster, "service-match-").await;
    let share = async || served_by_new(proxy, &Request::get("/")).await;
    eventually("the canary gets traffic", async || share().await > 0).await;
    // The load draws from the same deck, so the share is exact only without it.
    let report = load.finish().await;
    assert!(report.failures.is_empty(), "{report:?}");
    eventually_equals("the canary's share", 20, share).await;

    let load = Load::start(proxy.http_address(), &Request::get("/"), 2);
    for (weights, version) in [("old: 0, new: 100", "new"), ("old: 100, new: 0", "old")] {
        annotate(cluster, &format!("service-weight={weights}")).await;
        only_these_pods_answer(cluster, proxy, version).await;
        load.advance(100).await;
    }
    let report = load.finish().await;
    assert!(report.failures.is_empty(), "{report:?}");
}

async fn a_rolling_update_replaces_every_pod_under_load(cluster: &Cluster, proxy: &Lodesman) {
    let before = pods_of(cluster, "old").await;
    // A POST that may have been sent is never retried, so no retry hides a late update.
    let load = Load::start(proxy.http_address(), &Request::post("/").body("order"), 4);
    load.advance(100).await;
    cluster.kubectl(&["set", "image", "deployment/old", "web=web:1.1"]).await;
    cluster.kubectl(&["rollout", "status", "deployment/old"]).await;
    let after = &pods_of(cluster, "old").await - &before;
    // While they terminate they still answer, so only the proxy can keep requests from them.
    let answering = async || BTreeSet::from_iter(outcomes(proxy, &Request::get("/")).await);
    eventually_equals("the pods that answer", after.clone(), answering).await;
    load.advance(200).await;
    for pod in &before {
        let stop = format!("/api/v1/namespaces/default/pods/{pod}?gracePeriodSeconds=1");
        assert_eq!(cluster.api.send(Request::new("DELETE", &stop)).await.unwrap().status, 200);
    }
    eventually_equals("the pods", after.clone(), async || pods_of(cluster, "old").await).await;
    load.advance(200).await;

    let report = load.finish().await;
    assert!(report.failures.is_empty(), "{report:?}");
    assert_eq!(report.served.into_keys().collect::<BTreeSet<_>>(), &before | &after);
}

async fn annotate(cluster: &Cluster, change: &str) {
    let change = format!("nginx.ingress.kubernetes.io/{change}");
    cluster.kubectl(&["annotate", "--overwrite", "ingress/app", &change]).await;
}

async fn only_these_pods_answer(cluster: &Cluster, proxy: &Lodesman, version: &str) {
    let answering = async || BTreeSet::from_iter(outcomes(proxy, &Request::get("/")).await);
    eventually_equals("the pods that answer", pods_of(cluster, version).await, answering).await;
}

async fn served_by_new(proxy: &Lodesman, request: &Request) -> usize {
    outcomes(proxy, request).await.iter().filter(|pod| pod.starts_with("new-")).count()
}

/// Who answers each of 100 requests.
async fn outcomes(proxy: &Lodesman, request: &Request) -> Vec<String> {
    let (mut client, mut outcomes) = (proxy.client().await, Vec::new());
    for _ in 0..100 {
        outcomes.push(client.send(request).await.outcome());
    }
    outcomes
}

async fn pods_of(cluster: &Cluster, version: &str) -> BTreeSet<String> {
    let pods = cluster.api.list(&format!("/api/v1/pods?labelSelector=app%3D{version}")).await;
    pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}
