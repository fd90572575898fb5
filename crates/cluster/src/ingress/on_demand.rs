//! Fetches the Secrets and ConfigMaps that routes need, and holds no others.

use std::{fmt::Debug, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, stream};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{Resource, api::ListParams};
use lodesman_objects::{Change, Convert, Kind, ObjectRef};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::{
    Cluster,
    client::{describe, status_of},
    watch::domain_object,
};

const CONCURRENT_FETCHES: usize = 8;
/// Other changes wait behind a fetch, so it has to be short.
const FETCH_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct OnDemand {
    cluster: Cluster,
    /// With the resource version that was fetched; `None` for what does not exist.
    held: HashMap<ObjectRef, Option<String>>,
    due: HashSet<ObjectRef>,
    /// Why the last round of fetches was cut short.
    pub failure: Option<String>,
}

impl OnDemand {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, held: HashMap::default(), due: HashSet::default(), failure: None }
    }

    pub fn want(&mut self, objects: impl IntoIterator<Item = ObjectRef>) {
        self.due.extend(objects.into_iter().filter(|object| !self.held.contains_key(object)));
    }

    /// Takes note of what a watch has seen.
    pub fn observe(&mut self, object: ObjectRef, version: Option<String>) {
        if self.held.get(&object).is_some_and(|held| *held != version) {
            self.due.insert(object);
        }
    }

    pub fn is_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Fetches what is due, up to the first failure. The rest stays due.
    pub async fn fetch(&mut self) -> Vec<Change> {
        let cluster = &self.cluster;
        let fetches = self.due.clone().into_iter().map(|object| async move {
            let fetched = timeout(FETCH_TIMEOUT, fetch(cluster, &object)).await;
            (object, fetched.unwrap_or_else(|_| Err("the API server does not answer".into())))
        });
        let mut results = stream::iter(fetches).buffer_unordered(CONCURRENT_FETCHES);
        let (mut changes, earlier) = (Vec::new(), self.failure.take());
        while let Some((object, result)) = results.next().await {
            match result {
                Ok((version, change)) => {
                    changes.extend(change);
                    self.due.remove(&object);
                    self.held.insert(object, version);
                }
                Err(cause) => {
                    let failure = self.failure.insert(format!("cannot read {object}: {cause}"));
                    if earlier.is_none() {
                        tracing::warn!("{failure}; trying again");
                    }
                    break;
                }
            }
        }
        changes
    }

    /// Lets go of what no route needs any more.
    pub fn prune(&mut self, is_needed: impl Fn(&ObjectRef) -> bool) -> Vec<Change> {
        self.due.retain(&is_needed);
        self.failure.take_if(|_| self.due.is_empty());
        self.held
            .extract_if(|object, _| !is_needed(object))
            .map(|(object, _)| Change::Delete(object))
            .collect()
    }
}

type Fetched = Result<(Option<String>, Option<Change>), String>;

async fn fetch(cluster: &Cluster, object: &ObjectRef) -> Fetched {
    match object.kind {
        Kind::Secret => fetch_as::<Secret>(cluster, object).await,
        _ => fetch_as::<ConfigMap>(cluster, object).await,
    }
}

async fn fetch_as<K>(cluster: &Cluster, object: &ObjectRef) -> Fetched
where
    K: Convert
        + Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + Debug,
{
    let absent = Ok((None, Some(Change::Delete(object.clone()))));
    // An author's text must not steer the request to another path of the API.
    if ![&object.key.namespace, &object.key.name].into_iter().all(|name| is_plain_name(name)) {
        return absent;
    }
    let (api, name) = (cluster.api::<K>(Some(&object.key.namespace)), &object.key.name);
    let found = match api.get(name).await {
        // ingress-nginx's ClusterRole may list them, but not get one.
        Err(error) if status_of(&error) == Some(403) => {
            let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
            api.list(&by_name).await.map(|list| list.into_iter().next())
        }
        found => found.map(Some),
    };
    match found {
        Ok(None) => absent,
        Ok(Some(found)) => {
            Ok((found.meta().resource_version.clone(), domain_object(found).map(Change::Put)))
        }
        Err(error) => match status_of(&error) {
            Some(404) => absent,
            Some(403) => {
                tracing::warn!("cannot read {object}: {}", describe(&error));
                absent
            }
            _ => Err(describe(&error)),
        },
    }
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}
