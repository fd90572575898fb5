//! Every replica serves, and the one that holds the Lease writes.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Lodesman, eventually, eventually_equals};

use crate::support::{
    events_of, install_app, leads, let_the_leader_write, lodesman, published, site, visit,
};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/edge/leases/ours";

#[test]
fn another_replica_takes_over_and_repeats_no_diagnostic() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.create_namespace("edge").await;
        let flawed = site("flawed").annotation("ssl-redirct", "false");
        cluster.api.apply(&flawed.clone().annotation("proxy-body-size", "huge")).await;

        // Its Lease outlasts every deadline here, so only a release lets another take over.
        let mut first = replica(cluster, "first", "10.244.9.1", "10m").await;
        takes_over(cluster, &first, "first", "10.244.9.1").await;
        let second = replica(cluster, "second", "10.244.9.2", "5s").await;
        for proxy in [&first, &second] {
            assert_eq!(proxy.send(&visit("flawed")).await.outcome(), "app");
        }
        each_diagnostic_shows_once(cluster).await;
        assert_eq!(holder(cluster).await, "first");
        assert!(!leads(&second).await);
        assert_eq!(published(cluster, "flawed").await, ["10.244.9.1"]);

        assert_eq!(first.stop().await.code(), Some(0));
        takes_over(cluster, &second, "second", "10.244.9.2").await;
        each_diagnostic_shows_once(cluster).await;

        // A replica that is killed releases nothing, so its Lease has to run out.
        let third = replica(cluster, "third", "10.244.9.3", "15s").await;
        drop(second);
        takes_over(cluster, &third, "third", "10.244.9.3").await;
        cluster.kubectl(&["label", "ingress/flawed", "edited=yes"]).await;
        each_diagnostic_shows_once(cluster).await;

        cluster.api.apply(&site("sound")).await;
        let_the_leader_write(cluster).await;
        let events = events_of(cluster, "sound").await;
        assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");

        // `describe` finds Events by UID, so a namesake needs its own.
        cluster.api.delete(&flawed).await;
        cluster.api.apply(&flawed.annotation("proxy-body-size", "huge")).await;
        each_diagnostic_shows_once(cluster).await;
    });
}

/// Each replica publishes its own address, so the status tells who wrote it.
async fn replica(cluster: &Cluster, name: &str, address: &str, ttl: &str) -> Lodesman {
    let builder = lodesman(cluster).env("POD_NAME", name).env("POD_NAMESPACE", "edge");
    let flags = ["--election-id=ours", "--election-ttl", ttl, "--publish-status-address", address];
    builder.arguments(flags).start().await
}

async fn takes_over(cluster: &Cluster, proxy: &Lodesman, name: &str, address: &str) {
    eventually("its metric says that it leads", async || leads(proxy).await).await;
    assert_eq!(holder(cluster).await, name);
    eventually_equals("the status", [address], async || published(cluster, "flawed").await).await;
}

async fn holder(cluster: &Cluster) -> String {
    let lease = cluster.api.get(LEASE).await;
    let identity = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
    identity.split('_').next().unwrap().to_owned()
}

async fn each_diagnostic_shows_once(cluster: &Cluster) {
    let_the_leader_write(cluster).await;
    let description = cluster.kubectl(&["describe", "ingress/flawed"]).await;
    let (_, events) = description.split_once("\nEvents:").unwrap();
    for (reason, subject) in [("Doubtful", "ssl-redirct"), ("Invalid", "proxy-body-size")] {
        let lines: Vec<_> = events.lines().filter(|line| line.contains(subject)).collect();
        assert_eq!(lines.len(), 1, "{subject} in {events}");
        assert_eq!(lines[0].split_whitespace().take(2).collect::<Vec<_>>(), ["Warning", reason]);
    }
}
