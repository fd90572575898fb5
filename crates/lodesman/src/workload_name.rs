//! A workload's name on the command line, in kubectl's form: `deploy/web` or `sts/db`.

use anyhow::bail;
use lodesman_objects::{Key, Kind, ObjectRef};

#[derive(Clone)]
pub struct WorkloadName {
    kind: Kind,
    name: String,
}

impl WorkloadName {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        match text.split_once('/').and_then(|(kind, name)| Self::new(kind, name)) {
            Some(workload) => Ok(workload),
            None => bail!("write deploy/NAME or sts/NAME, and give the namespace with -n"),
        }
    }

    /// `None` unless `kind` is one of kubectl's words for a Deployment or a StatefulSet.
    pub fn new(kind: &str, name: &str) -> Option<Self> {
        let kind = match kind.strip_suffix(".apps").unwrap_or(kind) {
            "deploy" | "deployment" | "deployments" => Kind::Deployment,
            "sts" | "statefulset" | "statefulsets" => Kind::StatefulSet,
            _ => return None,
        };
        (!name.is_empty() && !name.contains('/')).then(|| Self { kind, name: name.into() })
    }

    pub fn in_namespace(&self, namespace: &str) -> ObjectRef {
        ObjectRef::new(self.kind, Key::new(namespace, &*self.name))
    }
}
