//! The demo's folder as the place of a release.

use std::{fs, io, net::SocketAddr, path::PathBuf};

use lodesman_objects::{Change, Files, Key, Kind, Object, ReadOptions};
use lodesman_release::{Plan, Reading, Site, Stored, Survey, WriteError, ask_replica};
use lodesman_routing::Options;

use crate::routes::FileRoutes;

const NAMESPACE: &str = "default";

#[derive(Clone)]
pub struct Folder(pub PathBuf);

pub struct FolderSite {
    pub folder: Folder,
    pub healthz: SocketAddr,
    pub prefix: String,
}

impl Folder {
    pub fn routes(&self) -> FileRoutes {
        let configmap = Some(Key::new(NAMESPACE, "settings"));
        FileRoutes::new(self.files(), Options { configmap, ..Options::default() })
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join("ingress.yaml")
    }

    /// Saves the Ingress with these annotations, each a line of YAML.
    pub fn save(&self, lines: impl Iterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let lines: Vec<_> = lines.map(|line| format!("    {}", line.as_ref())).collect();
        let draft = self.0.join(".draft");
        fs::write(&draft, include_str!("ingress.yaml").replace("$ANNOTATIONS", &lines.join("\n")))?;
        fs::rename(draft, self.manifest())
    }

    fn files(&self) -> Files {
        Files::new(
            vec![self.0.clone()],
            ReadOptions { namespace: NAMESPACE.into(), kinds: Kind::ROUTING.into() },
        )
    }
}

impl Site for FolderSite {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    async fn survey(&self, _: Option<&str>) -> Result<Survey, String> {
        let mut survey = Survey { namespace: NAMESPACE.into(), ..Survey::default() };
        for change in self.folder.files().relist().changes {
            match change {
                // Nothing else writes while the release runs, so no version is needed.
                Change::Put(Object::Ingress(ingress)) => {
                    survey.ingresses.push(Stored { ingress, version: String::new(), owner: None })
                }
                Change::Put(other) => survey.backends.push(other),
                Change::Delete(_) => {}
            }
        }
        Ok(survey)
    }

    async fn write(&self, _: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        let lines = plan
            .result
            .annotations
            .iter()
            .map(|(name, value)| format!("{name}: {}", serde_json::json!(value)));
        self.folder
            .save(lines)
            .map(|()| None)
            .map_err(|error| WriteError::Refused(error.to_string()))
    }

    async fn readings(&self) -> Result<Vec<Reading>, String> {
        Ok(vec![ask_replica(&self.healthz.to_string(), NAMESPACE).await])
    }
}
