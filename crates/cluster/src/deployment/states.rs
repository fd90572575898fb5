//! Keeps each Deployment's [`CanaryState`] in a ConfigMap of the controller's namespace. The
//! proxies read their [`Share`] from the same ConfigMap, so the two always agree.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams},
};
use lodesman_compile::Share;
use lodesman_objects::Key;
use lodesman_release::canary::{CanaryState, UnreadableState};

use crate::{Cluster, client::unless_gone};

/// Its value is the Deployment's namespace.
const OWNER_LABEL: &str = "lodesman/canary-of";
const STATE_KEY: &str = "state";
const NAME_LIMIT: usize = 253;

/// One Deployment's ConfigMap. Every write is a compare-and-swap, so a replica that has lost the
/// Lease without noticing cannot undo the new leader's work.
pub(crate) struct StateSlot {
    api: Api<ConfigMap>,
    name: String,
    version: Option<String>,
    stored: Option<BTreeMap<String, String>>,
}

/// The states in one controller's namespace or in all, of one namespace's Deployments or of all. Each
/// comes with the namespace that it was found in.
pub(crate) async fn list(
    cluster: &Cluster,
    controller_namespace: Option<&str>,
    of: Option<&str>,
) -> kube::Result<Vec<(String, CanaryState)>> {
    let params = ListParams::default().labels(&selector(of));
    let maps = cluster.api::<ConfigMap>(controller_namespace).list(&params).await?;
    Ok(maps
        .iter()
        .filter_map(|map| Some((map.metadata.namespace.clone()?, read(map).ok()?)))
        .collect())
}

pub(crate) fn selector(of: Option<&str>) -> String {
    of.map_or_else(|| OWNER_LABEL.into(), |namespace| format!("{OWNER_LABEL}={namespace}"))
}

pub(crate) fn read(map: &ConfigMap) -> Result<CanaryState, UnreadableState> {
    let text = map.data.as_ref().and_then(|data| data.get(STATE_KEY));
    CanaryState::parse(text.map_or("", String::as_str))
}

pub(crate) fn name_for(deployment: &Key) -> String {
    let name = format!("canary.{}.{}", deployment.namespace, deployment.name);
    if name.len() <= NAME_LIMIT {
        return name;
    }
    let stem = name[..name.floor_char_boundary(NAME_LIMIT - 17)].trim_end_matches(['.', '-']);
    format!("{stem}-{:016x}", const_fnv1a_hash::fnv1a_hash_str_64(&name))
}

impl StateSlot {
    pub async fn open(
        cluster: &Cluster,
        controller_namespace: &str,
        deployment: &Key,
    ) -> kube::Result<(Self, Option<Result<CanaryState, UnreadableState>>)> {
        let (api, name) =
            (cluster.api::<ConfigMap>(Some(controller_namespace)), name_for(deployment));
        let map = api.get_opt(&name).await?;
        let state = map.as_ref().map(read);
        let ConfigMap { metadata, data, .. } = map.unwrap_or_default();
        Ok((Self { api, name, version: metadata.resource_version, stored: data }, state))
    }

    /// Writes nothing if nothing has changed.
    pub async fn write(&mut self, state: &CanaryState, share: Option<&Share>) -> kube::Result<()> {
        let text = |json: serde_json::Result<String>| json.map_err(kube::Error::SerdeError);
        let mut data = BTreeMap::from([(STATE_KEY.into(), text(serde_json::to_string(state))?)]);
        if let Some(share) = share {
            data.insert(Share::KEY.into(), text(serde_json::to_string(share))?);
        }
        if self.stored.as_ref() == Some(&data) {
            return Ok(());
        }
        let (label, sharing) = Share::LABEL;
        let activity = if share.is_some() { sharing } else { "idle" };
        let labels = [(OWNER_LABEL, &*state.namespace), (label, activity)];
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
            resource_version: self.version.clone(),
            ..ObjectMeta::default()
        };
        let map = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
        let written = match self.version {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &map).await?,
            None => self.api.create(&PostParams::default(), &map).await?,
        };
        (self.version, self.stored) = (written.metadata.resource_version, written.data);
        Ok(())
    }

    pub async fn delete(self) -> kube::Result<()> {
        match self.version {
            Some(_) => unless_gone(self.api.delete(&self.name, &DeleteParams::default()).await),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_shortened_and_stay_distinct() {
        assert_eq!(name_for(&Key::new("prod", "shop.v2")), "canary.prod.shop.v2");
        let [a, b] = ["a", "b"].map(|end| name_for(&Key::new("prod", "x".repeat(250) + end)));
        assert_eq!((a.len(), b.len()), (253, 253));
        assert_ne!(a, b);
    }
}
