//! From two Deployments to a split of requests, with no kube-scheduler in the cluster.

use std::collections::BTreeSet;

use lodesman_testkit::cluster;
use lodesman_testkit::{IngressClass, Request, eventually_equals};
use serde_json::json;

use super::support::{PODS, Scheduler};
use crate::support::lodesman;

const MANIFEST: &str = include_str!("../releases.yaml");

#[test]
fn lodesman_places_two_deployments_and_splits_requests_between_them() {
    cluster::test(async |cluster| {
        cluster.start_kubelet().await;
        cluster.start_controller_manager();
        cluster.api.apply(&IngressClass::NGINX).await;
        let _scheduler = Scheduler::start(cluster, &json!({"profiles": []})).await;
        let proxy = lodesman(cluster).start().await;
        // A node has room for four of the five pods.
        let manifest = MANIFEST.replace("old: 100, new: 0", "old: 80, new: 20").replace(
            "      containers:",
            "      resources: {requests: {cpu: 16}}\n      containers:",
        );
        cluster.kubectl(&["apply", "--filename", &cluster.file("app.yaml", &manifest)]).await;
        cluster.kubectl(&["rollout", "status", "deployment/old", "deployment/new"]).await;

        let pods = cluster.api.list(PODS).await;
        let nodes: BTreeSet<_> = pods.iter().map(|pod| pod["spec"]["nodeName"].as_str()).collect();
        assert_eq!(nodes, [Some("node-1"), Some("node-2")].into());
        let names = pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned());
        let expected = (names.collect::<BTreeSet<_>>(), 20);
        eventually_equals("who answers, and the new version's share", expected, async || {
            let (mut client, mut answers) = (proxy.client().await, Vec::new());
            for _ in 0..100 {
                answers.push(client.send(&Request::get("/")).await.outcome());
            }
            let share = answers.iter().filter(|pod| pod.starts_with("new-")).count();
            (BTreeSet::from_iter(answers), share)
        })
        .await;
    });
}
