//! `--enable-topology-aware-routing` follows the hints for the zone of the replica's own node.

use std::collections::BTreeSet;

use lodesman_testkit::{
    Backend, IngressClass, Lodesman, Manifest, Service, cluster, eventually_equals,
};
use serde_json::{Value, json};

use crate::support::{lodesman, site, visit};

/// A slice of the Service `app`, with one pod that has a hint for the zone of its own name.
fn slice(pod: &Backend, is_ready: bool) -> Value {
    let mut slice = Service::new("app").endpoint(pod.address()).objects().remove(1);
    slice["metadata"]["name"] = pod.name().into();
    slice["endpoints"][0]["hints"] = json!({"forZones": [{"name": pod.name()}]});
    slice["endpoints"][0]["conditions"]["ready"] = is_ready.into();
    slice
}

async fn reaches(proxy: &Lodesman, expected: &[&str]) {
    let expected: BTreeSet<_> = expected.iter().map(ToString::to_string).collect();
    eventually_equals("the pods that answer", expected, async || {
        let mut found = BTreeSet::new();
        for _ in 0..4 {
            found.insert(proxy.send(&visit("app")).await.outcome());
        }
        found
    })
    .await;
}

#[test]
fn requests_stay_in_the_zone_while_the_service_asks_and_a_pod_there_is_ready() {
    cluster::test(async |cluster| {
        let near = cluster::echo("near");
        let far = Backend::named("far").on([10, 244, 0, 3]).echo();
        let labels = json!({"topology.kubernetes.io/zone": "near"});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}});
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "own", "namespace": "default"},
            "spec": {"nodeName": "n", "containers": [{"name": "c", "image": "lodesman"}]},
        });
        let mut service = Service::new("app").objects().remove(0);
        service["spec"]["trafficDistribution"] = "PreferClose".into();
        for object in [&node, &pod, &service, &slice(&near, true), &slice(&far, true)] {
            cluster.api.apply(object).await;
        }
        cluster.api.apply(&IngressClass::NGINX).await;
        cluster.api.apply(&site("app")).await;
        let replica = |pod| lodesman(cluster).env("POD_NAME", pod).env("POD_NAMESPACE", "default");
        let flag = "--enable-topology-aware-routing=true";
        let (proxy, lost, plain) = tokio::join!(
            replica("own").argument(flag).start(),
            replica("unknown").argument(flag).start(),
            replica("own").start(),
        );
        reaches(&proxy, &["near"]).await;
        reaches(&plain, &["far", "near"]).await;
        reaches(&lost, &["far", "near"]).await;
        lost.eventually_reports("so all zones are used").await;

        for (is_ready, expected) in [(false, "far"), (true, "near")] {
            cluster.api.apply(&slice(&near, is_ready)).await;
            reaches(&proxy, &[expected]).await;
        }
        cluster.api.apply(&Service::new("app")).await;
        reaches(&proxy, &["far", "near"]).await;
    });
}
