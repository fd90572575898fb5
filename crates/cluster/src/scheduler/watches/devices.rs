//! Follows the kinds that describe devices. The cluster may not serve them, and the role may not
//! cover them, so each is reported as unavailable and looked for again until it can be read.

use std::{fmt::Debug, time::Duration};

use foldhash::HashSet;
use k8s_openapi::api::resource::v1 as resource;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject},
};
use lodesman_objects::{Convert, Key, Kind, Object, convert::Watched};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc::{self, Sender},
    task::JoinSet,
    time::sleep,
};

use super::message::{Message, News};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    scheduler::{
        checked::Checked,
        rights::{Unproved, may_allocate, may_follow, may_list},
    },
    watch::{Refusal, Tolerant, Update, Watch, domain_object, key_of},
};

const GROUP: &str = "resource.k8s.io";
/// Taint rules became stable later than the other kinds. The best version is first.
const RULE_VERSIONS: &[&str] = &["v1", "v1beta2", "v1alpha3"];
/// How often a right is asked for again, or a request that failed is repeated.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How often a kind that is not served is looked for. That changes only with the API server's
/// flags or version.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);

/// Starts the watches for a scheduler, and returns their kinds.
pub(super) fn follow(
    cluster: &Cluster,
    sender: &Sender<Message>,
    tasks: &mut JoinSet<()>,
) -> [Kind; 4] {
    start(cluster, sender, true, tasks)
}

/// Like [`follow`], for a caller that wants only the first lists, and so needs no right to watch.
pub(super) fn list(
    cluster: &Cluster,
    sender: &Sender<Message>,
    tasks: &mut JoinSet<()>,
) -> [Kind; 4] {
    start(cluster, sender, false, tasks)
}

fn start(
    cluster: &Cluster,
    sender: &Sender<Message>,
    must_watch: bool,
    tasks: &mut JoinSet<()>,
) -> [Kind; 4] {
    let follower = |kind, resource| Follower {
        cluster: cluster.clone(),
        sender: sender.clone(),
        kind,
        resource,
        must_watch,
        known: HashSet::default(),
    };
    let claims = follower(Kind::ResourceClaim, api_resource::<resource::ResourceClaim>());
    let classes = follower(Kind::DeviceClass, api_resource::<resource::DeviceClass>());
    let slices = follower(Kind::ResourceSlice, api_resource::<resource::ResourceSlice>());
    let rules = follower(Kind::DeviceTaintRule, api_resource::<resource::DeviceTaintRule>());
    let kinds = [claims.kind, classes.kind, slices.kind, rules.kind];
    tasks.spawn(claims.run_typed::<resource::ResourceClaim>());
    tasks.spawn(classes.run_typed::<resource::DeviceClass>());
    tasks.spawn(slices.run_typed::<resource::ResourceSlice>());
    tasks.spawn(rules.run(Api::all_with, taint_rule));
    kinds
}

fn api_resource<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

struct Follower {
    cluster: Cluster,
    sender: Sender<Message>,
    kind: Kind,
    resource: ApiResource,
    must_watch: bool,
    /// What the receiver holds. A new watch does not know what vanished since the last one ended.
    known: HashSet<Key>,
}

impl Follower {
    async fn run_typed<K>(self)
    where
        K: Convert + DeserializeOwned + Clone + Debug + Send + 'static,
    {
        let read = |guarded: Tolerant<Watched<K>, Checked<K>>| domain_object(guarded.into_inner()?);
        self.run(|client, _| Api::all(client), read).await;
    }

    async fn run<K>(
        mut self,
        api: fn(kube::Client, &ApiResource) -> Api<K>,
        read: fn(K) -> Option<Object>,
    ) where
        K: Resource + DeserializeOwned + Clone + Debug + Send + 'static,
    {
        loop {
            let (cause, pause) = match self.find().await {
                Ok(()) => {
                    let watch = Watch::new(api(self.cluster.client.clone(), &self.resource));
                    let Some(refusal) = self.watch(watch, read).await else { return };
                    (Unproved::of(refusal, "watch", &self.resource), RETRY_INTERVAL)
                }
                // A cluster that does not serve taint rules has none.
                Err(Unproved::NotServed(_)) if self.kind == Kind::DeviceTaintRule => {
                    self.forward(Update::Changed { objects: Vec::new(), is_first_list: true })
                        .await;
                    sleep(DISCOVERY_INTERVAL).await;
                    continue;
                }
                Err(cause @ Unproved::NotServed(_)) => (cause, DISCOVERY_INTERVAL),
                Err(cause) => (cause, RETRY_INTERVAL),
            };
            self.send(News::Unavailable(cause)).await;
            sleep(pause).await;
        }
    }

    /// Sets the version in which the kind is served, and proves the rights to it.
    async fn find(&mut self) -> Result<(), Unproved> {
        let versions = if self.kind == Kind::DeviceTaintRule { RULE_VERSIONS } else { &["v1"] };
        for version in versions {
            self.resource.version = (*version).into();
            self.resource.api_version = format!("{GROUP}/{version}");
            let proof = match self.may_be_served().await? {
                false => continue,
                true if self.must_watch => may_follow(&self.cluster, &self.resource).await,
                true => may_list(&self.cluster, &self.resource).await,
            };
            if proof.is_ok() && self.must_watch && self.kind == Kind::ResourceClaim {
                return may_allocate(&self.cluster, &self.resource).await;
            }
            if !matches!(proof, Err(Unproved::NotServed(_))) {
                return proof;
            }
        }
        Err(Unproved::NotServed(format!("{} in {GROUP}/v1", self.resource.plural)))
    }

    /// A refused list does not tell, since the API server checks rights before it looks for the kind.
    async fn may_be_served(&self) -> Result<bool, Unproved> {
        let ApiResource { api_version, plural, .. } = &self.resource;
        let found = in_time(self.cluster.client.list_api_group_resources(api_version)).await;
        match found.map_err(Unproved::Unknown)? {
            Ok(list) => Ok(list.resources.iter().any(|resource| resource.name == *plural)),
            Err(error) => match Refusal::of(status_of(&error)) {
                Some(refusal) => Ok(refusal == Refusal::Forbidden),
                None => Err(Unproved::Unknown(describe(&error))),
            },
        }
    }

    /// The first refusal ends it, because others go on allocating devices while we cannot see that.
    async fn watch<K>(&mut self, watch: Watch<K>, read: fn(K) -> Option<Object>) -> Option<Refusal>
    where
        K: Resource + DeserializeOwned + Clone + Debug + Send + 'static,
    {
        let (sender, mut updates) = mpsc::channel(1);
        let forwarding = async {
            while let Some(update) = updates.recv().await {
                self.forward(update).await;
            }
        };
        let watching = watch.impatient().run_until_refused(read, |update| update, sender);
        tokio::join!(watching, forwarding).0
    }

    async fn forward(&mut self, update: Update<Object>) {
        let (mut objects, is_first_list) = match update {
            Update::Changed { objects, is_first_list } => (objects, is_first_list),
            Update::Unlisted { cause, .. } => {
                return self.send(News::Unavailable(Unproved::Unknown(cause))).await;
            }
        };
        let former =
            if is_first_list { std::mem::take(&mut self.known) } else { HashSet::default() };
        for (key, object) in &objects {
            match object {
                Some(_) => self.known.insert(key.clone()),
                None => self.known.remove(key),
            };
        }
        let gone = former.into_iter().filter(|key| !self.known.contains(key));
        objects.extend(gone.map(|key| (key, None)));
        self.send(News::Update(Update::Changed { objects, is_first_list })).await;
    }

    async fn send(&self, news: News) {
        // The task is aborted when the receiver is dropped.
        drop(self.sender.send(Message::new(self.kind, news)).await);
    }
}

/// Reads a rule of any version as one of `v1`.
fn taint_rule(mut rule: DynamicObject) -> Option<Object> {
    let key = key_of(&rule.metadata);
    let selector = &rule.data["spec"]["deviceSelector"];
    // Only the alpha version had these. Without them the rule covers more devices, never fewer.
    for field in ["deviceClassName", "selectors"].iter().filter(|it| !selector[**it].is_null()) {
        tracing::warn!("DeviceTaintRule {key} is applied as if it had no deviceSelector.{field}");
    }
    rule.types = None;
    match serde_json::to_value(rule).and_then(serde_json::from_value::<resource::DeviceTaintRule>) {
        Ok(rule) => domain_object(rule),
        Err(cause) => {
            tracing::warn!("passing over DeviceTaintRule {key}: {:?}", cause.to_string());
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use lodesman_objects::devices::DeviceObject;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_taint_rule_is_read_in_every_version() {
        for version in RULE_VERSIONS {
            let rule = json!({
                "apiVersion": format!("{GROUP}/{version}"), "kind": "DeviceTaintRule",
                "metadata": {"name": "hot"},
                "spec": {
                    "deviceSelector": {"pool": "rack"},
                    "taint": {"key": "hot", "effect": "NoSchedule"},
                },
            });
            let read = taint_rule(serde_json::from_value(rule).unwrap());
            let Some(Object::Device(DeviceObject::TaintRule(rule))) = read else {
                panic!("{version} gave {read:?}");
            };
            assert!(rule.pool.as_deref() == Some("rack") && rule.taint.is_some(), "{rule:?}");
        }
    }
}
