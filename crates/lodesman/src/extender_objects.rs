//! Supplies the full Pods and Nodes that `explain pod` and `simulate` send to scheduler extenders.
//!
//! A snapshot keeps only the fields that our own plugins use. So the full objects are fetched on
//! demand from wherever the snapshot came from: the files or the cluster.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use anyhow::anyhow;
use lodesman_cluster::scheduler::{
    ClusterObjects, Extenders, HttpExtenderClient, Whole, WholeObjects,
};
use lodesman_files::Files;
use lodesman_objects::{Key, Kind, Name, ObjectRef, Pod};
use lodesman_scheduler::{extender::uid_of, plan::Plan};
use serde_json::{Value, json, value::to_raw_value};

use crate::flags::SourceFlags;

/// Where the full objects come from.
pub enum ExtenderObjects {
    /// The files, and a cache of the nodes that have been read from them.
    Files(Box<Files>, RefCell<HashMap<Name, Whole>>),
    Cluster(Box<ClusterObjects>),
    /// The configuration has no extenders.
    Unneeded,
}

impl ExtenderObjects {
    /// Chooses the source. `files` are dropped, to free their memory, unless one of the plans has
    /// extenders.
    pub async fn of(
        source: &SourceFlags,
        files: Option<Files>,
        plans: &[&Plan],
    ) -> anyhow::Result<Self> {
        Ok(match files {
            _ if plans.iter().all(|plan| plan.extenders.is_empty()) => Self::Unneeded,
            Some(files) => Self::Files(Box::new(files), RefCell::default()),
            None => {
                let cluster = source.cluster.connection().open().await?;
                Self::Cluster(Box::new(ClusterObjects::new(&cluster)))
            }
        })
    }

    pub fn client(&self, plan: &Plan) -> anyhow::Result<HttpExtenderClient<&Self>> {
        Ok(HttpExtenderClient::new(
            Extenders::new(&plan.extenders).map_err(|cause| anyhow!(cause))?,
            self,
        ))
    }

    fn written(&self, kind: Kind, key: Key) -> Result<Value, String> {
        let reference = ObjectRef::new(kind, key);
        let found =
            if let Self::Files(files, _) = self { files.full_object(&reference) } else { None };
        found.ok_or_else(|| format!("{reference} is in no file"))
    }

    fn written_node(&self, name: &Name) -> Result<Whole, String> {
        encode(&self.written(Kind::Node, Key::new("", name.clone()))?)
    }
}

impl WholeObjects for &ExtenderObjects {
    /// The full pod, with `nodeName` set to the node that it has in the simulation.
    async fn pod(&self, pod: &Pod) -> Result<Whole, String> {
        let mut object = match self {
            ExtenderObjects::Cluster(objects) => {
                serde_json::from_str(objects.pod(pod).await?.get())
                    .map_err(|cause| cause.to_string())?
            }
            _ => self.written(Kind::Pod, pod.key.clone())?,
        };
        object["metadata"]["uid"] = uid_of(pod).into();
        if let Some(spec) = object["spec"].as_object_mut() {
            spec.remove("nodeName");
            spec.extend(pod.node.as_ref().map(|node| ("nodeName".into(), json!(node))));
        }
        encode(&object)
    }

    async fn nodes(&self, names: &[Name]) -> Result<Vec<Whole>, String> {
        let node = |name: &Name| {
            let ExtenderObjects::Files(_, known) = self else { return self.written_node(name) };
            if let Some(object) = known.borrow().get(name) {
                return Ok(object.clone());
            }
            let object = self.written_node(name)?;
            known.borrow_mut().insert(name.clone(), object.clone());
            Ok(object)
        };
        match self {
            ExtenderObjects::Cluster(objects) => objects.nodes(names).await,
            _ => names.iter().map(node).collect(),
        }
    }
}

fn encode(object: &Value) -> Result<Whole, String> {
    to_raw_value(object).map(Arc::from).map_err(|cause| cause.to_string())
}
