//! The benchmark's Deployments. Those that get a release have one pod and a route, and the idle
//! ones have no replicas, because a small machine cannot run a pod for each of them.

use lodesman_testkit::cluster::{Api, Kubelet, path_of};
use lodesman_testkit::{Ingress, Manifest, Request};
use serde_json::{Value, json};

/// The one step of each release, in percent.
pub const SHARE: u32 = 50;

/// One of this many new images fails every request.
const FAILING_ONE_IN: u32 = 5;

/// Creates the Deployments, of which the first `releases` can be reached.
pub async fn create(api: &Api, deployments: u32, releases: u32) {
    api.create_all((0..releases).flat_map(route)).await;
    let replicas = |index| u32::from(index < releases);
    api.create_all((0..deployments).map(|index| deployment(index, replicas(index), "1"))).await;
}

/// Whether kube-controller-manager has handled every Deployment.
pub async fn has_settled(api: &Api) -> bool {
    let deployments = api.list("/apis/apps/v1/namespaces/default/deployments").await;
    deployments
        .iter()
        .all(|one| one["status"]["observedGeneration"] == one["metadata"]["generation"])
}

pub async fn change_image(api: Api, index: u32) {
    let changed = deployment(index, 1, if fails(index) { "2-fails" } else { "2" });
    api.patch(&path_of(&changed), &json!({"spec": changed["spec"]})).await;
}

pub fn fails(index: u32) -> bool {
    index.is_multiple_of(FAILING_ONE_IN)
}

pub fn request(index: u32) -> Request {
    Request::get("/").host(&host(index))
}

fn name(index: u32) -> String {
    format!("app-{index}")
}

fn host(index: u32) -> String {
    format!("{}.example.com", name(index))
}

fn deployment(index: u32, replicas: u32, tag: &str) -> Value {
    let labels = json!({"app": name(index)});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {
            "name": name(index), "namespace": "default",
            "annotations": {"lodesman/canary": SHARE.to_string(), "lodesman/canary-interval": "20s"},
        },
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "nodeName": Kubelet::NODES[0].0,
                    "containers": [
                        {"name": "app", "image": format!("app:{tag}"), "ports": [{"containerPort": 8080}]},
                    ],
                },
            },
        },
    })
}

fn route(index: u32) -> Vec<Value> {
    let mut objects = Ingress::to(&name(index)).host(&host(index)).objects();
    objects.push(json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": name(index), "namespace": "default"},
        "spec": {"selector": {"app": name(index)}, "ports": [{"port": 80, "targetPort": 8080}]},
    }));
    objects
}
