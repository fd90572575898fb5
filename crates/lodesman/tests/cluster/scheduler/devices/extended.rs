//! Pods that ask for an extended resource, which a DeviceClass serves.

use lodesman_testkit::cluster::{self, Cluster, path_of};
use lodesman_testkit::{Request, eventually};
use serde_json::{Value, json};

use super::{CLAIMS, claim, consumers, device_of, object, publish, stored};
use crate::scheduler::support::{
    self, REFUSAL, Scheduler, held_as, node, node_of, pod, refuse_to_bind,
};

const GATE: &[&str] = &["--feature-gates=DRAExtendedResource=true"];
const GPU: &str = "example.com/gpu";
const IMPLICIT: &str = "deviceclass.resource.kubernetes.io/gpu";
const MARK: &str = "resource.kubernetes.io/extended-resource-claim";

#[test]
fn a_claim_is_made_only_for_a_node_that_does_not_advertise_the_resource() {
    cluster::test_with_flags(GATE, async |cluster| {
        publish(cluster, &["home"], 3).await;
        let _scheduler = Scheduler::start(cluster, &json!({})).await;
        let mut first = asking("first", GPU, 2);
        let warm_up =
            json!({"name": "warm-up", "image": "plain", "resources": {"limits": {GPU: "1"}}});
        first["spec"]["initContainers"] = json!([warm_up]);
        cluster.api.create(&first).await;
        assert!(held_as(cluster, "first", "Unschedulable").await.contains("Insufficient example"));

        let class = object("DeviceClass", "named", json!({"extendedResourceName": GPU}));
        cluster.api.create(&class).await;
        assert_eq!(node_of(cluster, "first").await, "home");
        let status = status_of(cluster, "first").await;
        let request = "container-1-request-1";
        let mapping =
            |name| json!({"containerName": name, "resourceName": GPU, "requestName": request});
        assert_eq!(status["requestMappings"], json!([mapping("warm-up"), mapping("main")]));
        let made = stored(cluster, status["resourceClaimName"].as_str().unwrap()).await;
        let exactly =
            json!({"deviceClassName": "named", "allocationMode": "ExactCount", "count": 2});
        assert_eq!(
            made["spec"]["devices"]["requests"],
            json!([{"name": request, "exactly": exactly}])
        );
        assert_eq!(made["status"]["allocation"]["devices"]["results"][1]["device"], "gpu-1");
        assert_eq!(made["metadata"]["annotations"][MARK], "true");
        assert_eq!(consumers(&made), ["first"]);

        cluster.api.create(&asking("implicit", IMPLICIT, 1)).await;
        assert_eq!(node_of(cluster, "implicit").await, "home");
        cluster.api.create(&asking("last", GPU, 1)).await;
        assert!(held_as(cluster, "last", "Unschedulable").await.contains("cannot allocate all"));
        let mut advertising = node("plugin", "gpus", 4);
        advertising["status"]["allocatable"][GPU] = "1".into();
        cluster.api.create(&advertising).await;
        assert_eq!(node_of(cluster, "last").await, "plugin");
        assert_eq!(status_of(cluster, "last").await, Value::Null);
        assert_eq!(cluster.api.list(CLAIMS).await.len(), 2);
    });
}

#[test]
fn the_claim_of_a_failed_bind_or_of_a_crash_is_deleted() {
    cluster::test_with_flags(GATE, async |cluster| {
        publish(cluster, &["home"], 1).await;
        refuse_to_bind(cluster, "refused").await;
        let settings = json!({"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600});
        let scheduler = Scheduler::start(cluster, &settings).await;
        cluster.api.create(&asking("refused", IMPLICIT, 1)).await;
        assert!(held_as(cluster, "refused", "SchedulerError").await.contains(REFUSAL));
        eventually("the claim is gone", async || cluster.api.list(CLAIMS).await.is_empty()).await;
        assert_eq!(status_of(cluster, "refused").await, Value::Null);
        support::remove(cluster, "refused").await;
        drop(scheduler);

        // This is what a scheduler leaves if it is killed just before the bind.
        cluster.api.create(&asking("heir", IMPLICIT, 1)).await;
        let uid = support::stored(cluster, "heir").await["metadata"]["uid"].take();
        let mut left = claim("left");
        left["metadata"]["annotations"] = json!({MARK: "true"});
        left["metadata"]["finalizers"] = json!(["resource.kubernetes.io/delete-protection"]);
        left["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "heir", "uid": uid, "controller": true}]);
        cluster.api.create(&left).await;
        let device =
            json!({"request": "gpu", "driver": super::DRIVER, "pool": "home", "device": "gpu-0"});
        let status = json!({"status": {
            "allocation": {"devices": {"results": [device]}},
            "reservedFor": [{"resource": "pods", "name": "heir", "uid": uid}],
        }});
        let patch = Request::new("PATCH", &format!("{}/status", path_of(&left)))
            .header("content-type", "application/merge-patch+json")
            .body(status.to_string());
        assert_eq!(cluster.api.send(patch).await.unwrap().status, 200);

        let _scheduler = Scheduler::start(cluster, &json!({})).await;
        assert_eq!(node_of(cluster, "heir").await, "home");
        let [made] = &cluster.api.list(CLAIMS).await[..] else { panic!("not one claim") };
        assert_ne!(made["metadata"]["name"], "left");
        assert_eq!(made["metadata"]["name"], status_of(cluster, "heir").await["resourceClaimName"]);
        assert_eq!(device_of(made), Some(("home".into(), "gpu-0".into())));
    });
}

#[test]
fn a_pod_is_not_bound_if_the_server_cannot_store_its_claims_name() {
    cluster::test_with_flags(&["--feature-gates=DRAExtendedResource=false"], async |cluster| {
        publish(cluster, &["home"], 1).await;
        let _scheduler = Scheduler::start(cluster, &json!({})).await;
        cluster.api.create(&asking("early", IMPLICIT, 1)).await;
        let message = held_as(cluster, "early", "SchedulerError").await;
        assert!(message.contains("needs the feature gate DRAExtendedResource"), "{message}");
    });
}

fn asking(name: &str, resource: &str, count: u32) -> Value {
    let mut pod = pod(name, "gpus");
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({resource: count.to_string()});
    pod
}

async fn status_of(cluster: &Cluster, pod: &str) -> Value {
    support::stored(cluster, pod).await["status"]["extendedResourceClaimStatus"].clone()
}
