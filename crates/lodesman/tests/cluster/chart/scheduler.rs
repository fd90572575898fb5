//! The chart's scheduler, which uses each of its permissions here.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Request, eventually, eventually_equals};
use serde_json::{Value, json};

use super::container::Container;
use super::release::Release;
use crate::scheduler::rights::create_a_pod_with_a_device;
use crate::scheduler::support::{
    PODS, dry_run, event, held_as, node, node_of, pod, remove, stored, with,
};
use crate::scheduler::volumes::{claim, class, provision, volume};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/lodesman/leases/lodesman-scheduler";
const DEFAULT: &str = "default-scheduler";
const ALONE: &str = "--set=scheduler.enabled=true,controller.enabled=false";

#[test]
fn installed_without_the_ingress_it_places_and_preempts_and_may_do_no_more() {
    cluster::test(async |cluster| {
        cluster.start_volume_controllers();
        let release = Release::prepare(cluster, "scheduler").await;
        let cluster = release.cluster;
        let priority = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": "urgent"}, "value": 100,
        });
        cluster.api.create_all([priority, node("small", "small", 1)]).await;
        release.helm("install", &[ALONE]).await;
        assert_eq!(release.labelled("ingressclasses,validatingwebhookconfigurations").await, "");
        let replica = release.admitted_pod(2).await;
        assert_eq!(replica["spec"]["priority"], 1_000_000_000);
        assert_eq!(release.labelled("mutatingwebhookconfigurations").await, "");
        its_requests_have_kube_scheduler_s_priority(cluster).await;
        let container = Container::start(cluster, &replica).await;

        cluster.api.create(&pod("first", "small")).await;
        assert_eq!(node_of(cluster, "first").await, "small");
        let holder = cluster.api.get(LEASE).await["spec"]["holderIdentity"].take();
        let name = replica["metadata"]["name"].as_str().unwrap();
        assert!(holder.as_str().unwrap().starts_with(name), "{holder}");
        let instance = event(cluster, "first", "Scheduled").await["reportingInstance"].take();
        assert_eq!(instance, format!("lodesman-{name}"));
        a_repeated_failure_is_a_series_and_no_new_status(cluster).await;
        an_urgent_pod_preempts(cluster).await;
        a_pod_gets_a_free_volume_and_a_new_one(cluster).await;
        cluster.api.create(&node("only", "all", 1)).await;
        create_a_pod_with_a_device(cluster).await;
        assert_eq!(node_of(cluster, "gpu").await, "only");

        release
            .may_not(&[
                "get secrets -n lodesman",
                "get configmaps -n lodesman",
                "create pods -n default",
                "patch pods -n default",
                "patch nodes",
                "patch resourceslices",
                "delete persistentvolumes",
                "create persistentvolumeclaims -n default",
                "list ingresses -n default",
                "update leases/another -n lodesman",
                "update leases/kube-scheduler -n kube-system",
            ])
            .await;
        container.stop().await;
        assert_eq!(cluster.api.get(LEASE).await["spec"]["holderIdentity"], Value::Null);
    });
}

#[test]
fn the_webhook_gives_it_the_pods_of_a_labelled_namespace_and_fails_open() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "scheduler").await;
        let cluster = release.cluster;
        release.helm("install", &[ALONE, "--set=scheduler.webhook.enabled=true"]).await;
        let container = Container::start(cluster, &release.admitted_pod(2).await).await;
        cluster.api.create(&node("only", "all", 1)).await;
        let plain = with(pod("plain", "all"), "schedulerName", Value::Null);
        let name_of = async |pod: &Value| {
            let stored: Value =
                serde_json::from_str(&dry_run(cluster, PODS, pod).await.text()).unwrap();
            stored["spec"]["schedulerName"].clone()
        };
        let label = async |value| {
            let labels = json!({"metadata": {"labels": {"lodesman/scheduler": value}}});
            cluster.api.patch("/api/v1/namespaces/default", &labels).await
        };
        label("lodesman").await;
        eventually_equals("the name", "lodesman", async || name_of(&plain).await).await;
        cluster.api.create(&with(pod("taken", "all"), "schedulerName", Value::Null)).await;
        assert_eq!(node_of(cluster, "taken").await, "only");

        let mut own = plain.clone();
        own["metadata"]["labels"]["app.kubernetes.io/name"] = "lodesman".into();
        assert_eq!(name_of(&own).await, DEFAULT);
        assert_eq!(name_of(&with(plain.clone(), "nodeName", "only")).await, DEFAULT);
        assert_eq!(name_of(&with(plain.clone(), "schedulerName", "another")).await, "another");
        label("another").await;
        eventually_equals("the name", DEFAULT, async || name_of(&plain).await).await;

        label("lodesman").await;
        eventually_equals("the name", "lodesman", async || name_of(&plain).await).await;
        container.stop().await;
        assert_eq!(name_of(&plain).await, DEFAULT);
    });
}

async fn its_requests_have_kube_scheduler_s_priority(cluster: &Cluster) {
    let levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations";
    for (path, level) in [(LEASE, "leader-election"), (PODS, "workload-high")] {
        let uid = cluster.api.get(&format!("{levels}/{level}")).await["metadata"]["uid"].take();
        eventually_equals(level, uid, async || {
            let account = "system:serviceaccount:lodesman:lodesman-scheduler";
            let reply = cluster.api.send(Request::get(path).header("impersonate-user", account));
            json!(reply.await.unwrap().header("x-kubernetes-pf-prioritylevel-uid"))
        })
        .await;
    }
}

async fn a_repeated_failure_is_a_series_and_no_new_status(cluster: &Cluster) {
    cluster.api.create(&pod("second", "small")).await;
    held_as(cluster, "second", "Unschedulable").await;
    // A new label earns the pod another attempt, which fails in the same words.
    let label = json!({"metadata": {"labels": {"try": "again"}}});
    let labelled = cluster.api.patch(&format!("{PODS}/second"), &label).await;
    let count =
        async || event(cluster, "second", "FailedScheduling").await["series"]["count"].take();
    eventually_equals("the series' count", 2, count).await;
    assert_eq!(stored(cluster, "second").await, labelled);

    let metrics = cluster.api.send(Request::get("/metrics")).await.unwrap().text();
    let patches = lodesman_testkit::Metrics::parse(
        &metrics.lines().filter(|line| line.starts_with(REQUESTS)).collect::<Vec<_>>().join("\n"),
    )
    .sum(REQUESTS, &[("resource", "pods"), ("subresource", "status"), ("verb", "PATCH")]);
    assert_eq!(patches, 2.0, "one marks the replica ready, and one is the first failure's");
}

const REQUESTS: &str = "apiserver_request_total";

async fn an_urgent_pod_preempts(cluster: &Cluster) {
    cluster.api.create(&with(pod("urgent", "small"), "priorityClassName", "urgent")).await;
    event(cluster, "first", "Preempted").await;
    let is_nominated =
        async || stored(cluster, "urgent").await["status"]["nominatedNodeName"] == "small";
    eventually("the node is nominated", is_nominated).await;
    remove(cluster, "first").await;
    assert_eq!(node_of(cluster, "urgent").await, "small");
}

async fn a_pod_gets_a_free_volume_and_a_new_one(cluster: &Cluster) {
    let mut host = node("host", "disks", 1);
    host["metadata"]["labels"]["host"] = "host".into();
    let classes =
        [class("local", "kubernetes.io/no-provisioner"), class("new", "disks.example.com")];
    let others =
        [host, volume("free", "local", "host"), claim("old", "local"), claim("new", "new")];
    cluster.api.create_all(classes.into_iter().chain(others)).await;
    let mount = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    cluster.api.create(&with(pod("db", "disks"), "volumes", ["old", "new"].map(mount))).await;
    provision(cluster, "new").await;
    assert_eq!(node_of(cluster, "db").await, "host");
}
