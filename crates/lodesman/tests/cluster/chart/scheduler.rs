//! The chart's scheduler, which uses each of its permissions here.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Request, eventually, eventually_equals};
use serde_json::{Value, json};

use super::container::Container;
use super::release::Release;
use crate::scheduler::support::{PODS, event, held_as, node, node_of, pod, remove, stored, with};
use crate::scheduler::volumes::{claim, class, provision, volume};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/lodesman/leases/lodesman-scheduler";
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

        release
            .may_not(&[
                "get secrets -n lodesman",
                "get configmaps -n lodesman",
                "create pods -n default",
                "patch pods -n default",
                "patch nodes",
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
