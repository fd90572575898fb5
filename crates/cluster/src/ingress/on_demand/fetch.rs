//! Reads one Secret or ConfigMap from the API server.

use std::{fmt::Debug, time::Duration};

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{Resource, api::ListParams};
use lodesman_compile::ParsedSecret;
use lodesman_objects::{Convert, Kind, Object, ObjectRef};
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use crate::{
    Cluster,
    client::{describe, is_plain_name, status_of},
    watch::domain_object,
};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Checking an RSA key takes milliseconds. A wave of renewals must leave CPU for requests.
static KEY_PARSERS: Semaphore = Semaphore::const_new(2);

pub(super) enum Fetched {
    /// `object` is `None` if it is the version that is held already, or if it cannot be used.
    Found {
        version: Option<String>,
        object: Option<Object>,
        parsed: Option<ParsedSecret>,
    },
    Absent,
    Failed {
        cause: String,
        is_forbidden: bool,
    },
}

/// `held` is the resource version that the caller has.
pub(super) async fn fetch(cluster: &Cluster, object: &ObjectRef, held: Option<String>) -> Fetched {
    let reading = async {
        match object.kind {
            Kind::Secret => read::<Secret>(cluster, object, held).await,
            _ => read::<ConfigMap>(cluster, object, held).await,
        }
    };
    let mut fetched = timeout(TIMEOUT, reading).await.unwrap_or_else(|_| Fetched::Failed {
        cause: format!("the API server did not answer within {TIMEOUT:?}"),
        is_forbidden: false,
    });
    if let Fetched::Found { object: Some(Object::Secret(secret)), parsed, .. } = &mut fetched {
        let (secret, _turn) = (secret.clone(), KEY_PARSERS.acquire().await);
        *parsed = spawn_blocking(move || ParsedSecret::new(secret)).await.ok().flatten();
    }
    fetched
}

async fn read<K>(cluster: &Cluster, object: &ObjectRef, held: Option<String>) -> Fetched
where
    K: Convert
        + Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + Debug,
{
    // An author's text must not steer the request to another path of the API.
    if ![&object.key.namespace, &object.key.name].into_iter().all(|name| is_plain_name(name)) {
        return Fetched::Absent;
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
        Ok(Some(found)) => {
            let version = found.meta().resource_version.clone();
            let object = (version != held).then(|| domain_object(found)).flatten();
            Fetched::Found { version, object, parsed: None }
        }
        Ok(None) => Fetched::Absent,
        Err(error) => match status_of(&error) {
            Some(404) => Fetched::Absent,
            status => {
                Fetched::Failed { cause: describe(&error), is_forbidden: status == Some(403) }
            }
        },
    }
}
