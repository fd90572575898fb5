//! Lets the release code work on the demo's folder as it would on a namespace of a cluster. It
//! reads the Ingress from a file, saves changes to that file, and asks the demo's proxy for its
//! figures.

use std::{cell::RefCell, collections::BTreeMap, fs, io, net::SocketAddr, path::PathBuf};

use lodesman_compile::Options;
use lodesman_files::Files;
use lodesman_ingress::FileRoutes;
use lodesman_objects::{Change, Key, Kind, Object, ObjectRef, ReadOptions};
use lodesman_release::{
    Document, Plan, Reading, Site, Stored, Survey, WriteError, ask_replica, figures_path,
};

pub(crate) const NAMESPACE: &str = "default";
const RECORD: &str = "lodesman/release";

/// The folder of manifests that the demo's proxy follows.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

/// A [`Site`] whose objects are in a [`Folder`], and whose only replica is the demo's proxy.
pub struct FolderSite {
    folder: Folder,
    healthz: SocketAddr,
    prefix: String,
    /// Kept between surveys, so that a file which breaks keeps its last good content, as in the proxy.
    files: RefCell<Files>,
    objects: RefCell<BTreeMap<ObjectRef, Object>>,
}

impl Folder {
    pub fn routes(&self) -> FileRoutes {
        FileRoutes::new(self.files(), options())
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join("ingress.yaml")
    }

    /// Saves the Ingress with these annotations, each a line of YAML.
    pub fn save(&self, lines: impl Iterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let lines: Vec<_> = lines.map(|line| format!("    {}", line.as_ref())).collect();
        let draft = self.0.join(".draft");
        fs::write(
            &draft,
            include_str!("../manifests/ingress.yaml").replace("$ANNOTATIONS", &lines.join("\n")),
        )?;
        fs::rename(draft, self.manifest())
    }

    fn files(&self) -> Files {
        Files::new(
            vec![self.0.clone()],
            ReadOptions { namespace: NAMESPACE.into(), kinds: Kind::ROUTING.into() },
        )
    }
}

impl FolderSite {
    pub fn new(folder: Folder, healthz: SocketAddr, prefix: String) -> Self {
        let (files, objects) = (folder.files().into(), RefCell::default());
        Self { folder, healthz, prefix, files, objects }
    }

    /// The Ingress's record of its releases, as a line for [`Folder::save`].
    pub async fn record(&self) -> Option<String> {
        let survey = self.survey(None).await.ok()?;
        Some(line(RECORD, survey.documents.first()?.document.annotation(RECORD)?))
    }
}

impl Site for FolderSite {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    async fn survey(&self, _: Option<&str>) -> Result<Survey, String> {
        let mut survey = Survey { namespace: NAMESPACE.into(), ..Survey::default() };
        let mut objects = self.objects.borrow_mut();
        for change in self.files.borrow_mut().relist().changes {
            match change {
                Change::Put(object) => objects.insert(object.reference(), object),
                Change::Delete(object) => objects.remove(&object),
            };
        }
        for object in objects.values().cloned() {
            match object {
                // Nothing else writes while the release runs, so no version is needed.
                Object::Ingress(ingress) => {
                    let document = Document::Ingress(ingress);
                    survey.documents.push(Stored { document, version: String::new(), owner: None });
                }
                other => survey.backends.push(other),
            }
        }
        Ok(survey)
    }

    async fn write(&self, _: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        let lines = plan.result.annotations().iter().map(|(name, value)| line(name, value));
        self.folder
            .save(lines)
            .map(|()| None)
            .map_err(|error| WriteError::Refused(error.to_string()))
    }

    async fn readings(&self, run: Option<(&str, &str)>) -> Result<Vec<Reading>, String> {
        Ok(vec![ask_replica(&self.healthz.to_string(), &figures_path(NAMESPACE, run)).await])
    }
}

/// The options of the demo's routers. The proxy listens on whatever ports are free.
pub(crate) fn options() -> Options {
    let configmap = Some(Key::new(NAMESPACE, "settings"));
    Options { configmap, http_port: 0, https_port: 0, from_files: true, ..Options::default() }
}

/// An annotation as a line of YAML.
fn line(name: &str, value: &str) -> String {
    format!("{name}: {}", serde_json::json!(value))
}
