//! One Deployment with its Service and Ingress, and what a user can see of its releases.
//!
//! Versions are named by the tag of their image. The first is always `1`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use lodesman_testkit::cluster::{Api, POD_HEADER};
use lodesman_testkit::{Client, Ingress, Load, Lodesman, Manifest, Protocol, Reply, Request};
use serde_json::{Value, json};

use super::stage::{Stage, items};
use super::wait::until;
use crate::support::{host_of, visit};

/// What the user writes. Its steps are 25% and 50%, of a second each.
#[derive(Clone)]
pub struct Manifests {
    pub name: String,
    pub deployment: Value,
    pub is_routed: bool,
}

impl Manifests {
    pub fn new(name: &str, replicas: usize) -> Self {
        let ports = json!([{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 9090}]);
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": name, "namespace": "default", "annotations": {
                "lodesman/canary": "25,50",
                "lodesman/canary-interval": "1s",
                "lodesman/canary-deadline": "2m",
            }},
            "spec": {
                "replicas": replicas, "selector": {"matchLabels": {"app": name}},
                "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {"containers": [{"name": "app", "image": "app:1", "ports": ports}]},
                },
            },
        });
        Self { name: name.to_owned(), deployment, is_routed: true }
    }

    /// Sets `lodesman/NAME`.
    pub fn annotation(mut self, name: &str, value: &str) -> Self {
        self.deployment["metadata"]["annotations"][format!("lodesman/{name}")] = value.into();
        self
    }

    /// Its releases wait for a promotion, which keeps them under way for as long as a test likes.
    pub fn manual(self) -> Self {
        self.annotation("canary-promote", "manual")
    }

    pub fn tag(mut self, tag: &str) -> Self {
        self.deployment["spec"]["template"]["spec"]["containers"][0]["image"] =
            format!("app:{tag}").into();
        self
    }

    pub fn strategy(mut self, strategy: Value) -> Self {
        self.deployment["spec"]["strategy"] = strategy;
        self
    }

    pub fn surge(self, surge: &str) -> Self {
        self.strategy(json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 0}}))
    }

    pub fn service(&self, name: &str, port: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"selector": {"app": self.name}, "ports": [{"port": 80, "targetPort": port}]},
        })
    }

    pub async fn deploy(&self, stage: &Stage<'_>) -> App {
        stage.cluster.api.apply(self).await;
        self.deployed(stage).await
    }

    /// Waits until the first version serves, and starts the load.
    pub async fn deployed(&self, stage: &Stage<'_>) -> App {
        let mut app = App {
            name: self.name.clone(),
            api: stage.cluster.api.clone(),
            proxies: stage.proxies.iter().take(2).map(Lodesman::http_address).collect(),
            loads: Vec::new(),
        };
        app.rolls_out("1").await;
        if self.deployment["metadata"]["annotations"].is_object() {
            until("the first state", async || app.state().await, |it| it["passed"][0].is_string())
                .await;
        }
        if self.is_routed {
            app.is_served_by(&["1"]).await;
            let load = |proxy: &SocketAddr| Load::paced(*proxy, &visit(&self.name), 1, PAUSE);
            app.loads = app.proxies.iter().map(load).collect();
        }
        app
    }
}

impl Manifest for Manifests {
    fn objects(&self) -> Vec<Value> {
        let name = &self.name;
        let mut objects = vec![self.deployment.clone(), self.service(name, "http")];
        if self.is_routed {
            objects.extend(Ingress::to(name).host(&host_of(name)).objects());
        }
        objects
    }
}

const PAUSE: Duration = Duration::from_millis(20);
/// At a share of 25%, this many requests all miss the new pods once in 30 million times.
const SAMPLE: usize = 60;

pub struct App {
    pub name: String,
    api: Api,
    pub proxies: Vec<SocketAddr>,
    loads: Vec<Load>,
}

impl App {
    pub async fn deployment(&self) -> Value {
        self.api.get(&self.path()).await
    }

    pub async fn patch(&self, patch: Value) {
        self.api.patch(&self.path(), &patch).await;
    }

    pub async fn set_image(&self, tag: &str) {
        let mut containers =
            self.deployment().await["spec"]["template"]["spec"]["containers"].take();
        containers[0]["image"] = format!("app:{tag}").into();
        self.patch(json!({"spec": {"template": {"spec": {"containers": containers}}}})).await;
    }

    pub async fn annotate(&self, name: &str, value: &str) {
        self.patch(json!({"metadata": {"annotations": {format!("lodesman/{name}"): value}}})).await;
    }

    /// While this is on, no new pod counts as available, so the old ones stay even after a pass.
    pub async fn keep_old_pods(&self, keeps: bool) {
        self.patch(json!({"spec": {"minReadySeconds": if keeps { 500 } else { 0 }}})).await;
    }

    /// Sets the image, and waits until the release is in this phase.
    pub async fn release(&self, tag: &str, phase: &str) -> Value {
        self.set_image(tag).await;
        self.reaches(tag, phase).await
    }

    /// Returns the latest attempt to release `tag`, once that is in this phase.
    pub async fn reaches(&self, tag: &str, phase: &str) -> Value {
        let what = format!("{}:{tag} to be {phase}", self.name);
        until(&what, async || self.attempt(tag).await, |it| it["phase"] == phase).await
    }

    pub async fn attempt(&self, tag: &str) -> Value {
        let (state, image) = (self.state().await, format!("app:{tag}"));
        let attempts = items(&state["history"]).chain([&state["current"]]);
        let own = attempts.filter(|it| it["images"][0].as_str().is_some_and(|it| it == image));
        own.last().cloned().unwrap_or_default()
    }

    /// The controller's stored state, or null.
    pub async fn state(&self) -> Value {
        let path = format!("/api/v1/namespaces/lodesman/configmaps/canary.default.{}", self.name);
        let reply = self.api.send(Request::get(&path)).await.unwrap();
        let map: Value = serde_json::from_slice(&reply.body).unwrap();
        serde_json::from_str(map["data"]["state"].as_str().unwrap_or("null")).unwrap()
    }

    /// The pods that are not being deleted.
    pub async fn pods(&self) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/default/pods?labelSelector=app%3D{}", self.name);
        let mut pods = self.api.list(&path).await;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Waits for exactly these pods, written as in `3 ready of 1, 2 held of 2`.
    pub async fn has_pods(&self, expected: &str) {
        let what = format!("{} to have {expected}", self.name);
        until(&what, async || self.census().await, |census| census == expected).await;
    }

    pub async fn census(&self) -> String {
        let mut counts = BTreeMap::new();
        for pod in self.pods().await {
            let holds = |kind: &str| {
                items(&pod["status"]["conditions"])
                    .any(|it| it["type"] == kind && it["status"] == "True")
            };
            let state = match (holds("Ready"), holds("ContainersReady")) {
                (true, _) => "ready",
                (false, true) => "held",
                (false, false) => "pending",
            };
            *counts.entry((tag_of(&pod).to_owned(), state)).or_insert(0) += 1;
        }
        let parts = counts.iter().map(|((tag, state), count)| format!("{count} {state} of {tag}"));
        parts.collect::<Vec<_>>().join(", ")
    }

    pub async fn rolls_out(&self, tag: &str) {
        let replicas = self.deployment().await["spec"]["replicas"].take();
        self.has_pods(&format!("{replicas} ready of {tag}")).await;
    }

    /// The names of these versions' ReplicaSets.
    pub async fn revisions(&self, tags: &[&str]) -> BTreeSet<String> {
        let sets = "/apis/apps/v1/namespaces/default/replicasets";
        let sets = self.api.list(&format!("{sets}?labelSelector=app%3D{}", self.name)).await;
        let name = |tag: &&str| {
            let set = sets.iter().find(|set| tag_of(&set["spec"]["template"]) == *tag).unwrap();
            set["metadata"]["name"].as_str().unwrap().to_owned()
        };
        tags.iter().map(name).collect()
    }

    /// Waits until exactly these versions answer, on each proxy.
    pub async fn is_served_by(&self, tags: &[&str]) {
        self.answers(&visit(&self.name), Protocol::Http1, &self.revisions(tags).await).await;
    }

    pub async fn answers(&self, request: &Request, protocol: Protocol, from: &BTreeSet<String>) {
        for &proxy in &self.proxies {
            let what = format!("{from:?} to answer {request:?}");
            until(&what, async || sample(proxy, request, protocol).await, |it| it == from).await;
        }
    }

    /// Waits for an Event with this reason, and returns its type and message.
    pub async fn event(&self, reason: &str) -> String {
        let selector = format!("involvedObject.name%3D{},reason%3D{reason}", self.name);
        let path = format!("/api/v1/namespaces/default/events?fieldSelector={selector}");
        let what = format!("{reason} on {}", self.name);
        let events = until(&what, async || self.api.list(&path).await, |it| !it.is_empty()).await;
        events.iter().map(|event| format!("{} {}\n", event["type"], event["message"])).collect()
    }

    /// Waits for more of the load to pass.
    pub async fn carries_load(&self) {
        for load in &self.loads {
            load.advance(20).await;
        }
    }

    /// Ends the load, none of which may have failed.
    pub async fn lost_nothing(self) {
        self.lost_only(&[]).await;
    }

    /// Ends the load. Only a failing version's own answers may have failed.
    pub async fn lost_only_to_the_bad_version(self) {
        self.lost_only(&["status 500"]).await;
    }

    async fn lost_only(self, excused: &[&str]) {
        self.carries_load().await;
        for load in self.loads {
            let report = load.finish().await;
            let is_excused = report.failures.keys().all(|it| excused.contains(&it.as_str()));
            assert!(is_excused && !report.served.is_empty(), "{}: {report:?}", self.name);
        }
    }

    fn path(&self) -> String {
        format!("/apis/apps/v1/namespaces/default/deployments/{}", self.name)
    }
}

/// The revisions that answer a run of requests.
pub async fn sample(address: SocketAddr, request: &Request, over: Protocol) -> BTreeSet<String> {
    let mut client = Client::plain(address, over).await.unwrap();
    let mut revisions = BTreeSet::new();
    for _ in 0..SAMPLE {
        revisions.insert(revision_of(&client.send(request).await));
    }
    revisions
}

/// The ReplicaSet of the pod that answered, or else the status.
pub fn revision_of(reply: &Reply) -> String {
    let pod = reply.header(POD_HEADER).unwrap_or_else(|| reply.outcome());
    pod.rsplit_once('-').map_or(pod.as_str(), |(revision, _)| revision).to_owned()
}

pub fn tag_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap().trim_start_matches("app:")
}
