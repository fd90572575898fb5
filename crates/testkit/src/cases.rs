//! Plays cases that are data: a folder with `ingress.yaml` and `expect.json`.
//!
//! Loading a case, starting its backends and judging replies know nothing of how the proxy gets
//! its objects. [`play_from_files`] puts them together for `-f`.

mod check;

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{Backend, Lodesman, Service};
use check::Check;

/// Plays every case in `folder` against `binary`, and fails the test with all that differs.
pub async fn play_from_files(binary: &Path, folder: &Path) {
    let mut differences = Vec::new();
    for case in Case::all_in(folder) {
        // Captured output is shown on failure, where it names the case that panicked.
        println!("playing {}: {}", case.name(), case.about);
        let (_backends, services) = case.start_backends(Ipv4Addr::LOCALHOST.into());
        let mut builder = Lodesman::builder(binary).file(&case.manifest());
        for service in &services {
            builder = builder.with(service);
        }
        for (key, value) in &case.settings {
            builder = builder.setting(key, value);
        }
        let proxy = builder.start().await;
        differences.extend(case.differences(proxy.http_address()).await);
    }
    assert!(differences.is_empty(), "checks failed:\n{}", differences.join("\n"));
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    folder: PathBuf,
    pub about: String,
    pub source: Option<String>,
    /// The controller's ConfigMap.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Whether an API server would refuse or change the objects.
    #[serde(default)]
    pub files_only: bool,
    namespace: Option<String>,
    services: Vec<String>,
    #[serde(default)]
    empty: Vec<String>,
    checks: Vec<Check>,
}

impl Case {
    /// The cases in the subfolders of `folder`, by name. There must be some.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).expect("a folder of cases");
        let folders = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
        let mut cases: Vec<Self> = folders.map(Self::load).collect();
        assert!(!cases.is_empty(), "no cases in {}", folder.display());
        cases.sort_by(|left, right| left.folder.cmp(&right.folder));
        cases
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap().to_string_lossy().into_owned()
    }

    /// The file with the Ingresses under test.
    pub fn manifest(&self) -> PathBuf {
        self.folder.join("ingress.yaml")
    }

    /// Starts an echo backend on `ip` for each Service. An empty Service has one too, marked
    /// unready, so that traffic which wrongly goes there shows.
    pub fn start_backends(&self, ip: IpAddr) -> (Vec<Backend>, Vec<Service>) {
        let start = |name: &String| {
            let backend = Backend::named(name).on(ip).echo();
            let service =
                Service::new(name).namespace(self.namespace.as_deref().unwrap_or("default"));
            let service = if self.empty.contains(name) {
                service.unready_endpoint(backend.address())
            } else {
                service.endpoint(backend.address())
            };
            (backend, service)
        };
        self.services.iter().chain(&self.empty).map(start).unzip()
    }

    /// A line for each check that the proxy at `address` fails.
    pub async fn differences(&self, address: SocketAddr) -> Vec<String> {
        let mut differences = Vec::new();
        for (number, check) in (1..).zip(&self.checks) {
            if let Err(difference) = check.run(address).await {
                differences.push(format!("{}, check {number}: {difference}", self.name()));
            }
        }
        differences
    }

    fn load(folder: PathBuf) -> Self {
        let file = folder.join("expect.json");
        let read = || anyhow::Ok(serde_json::from_slice::<Self>(&fs::read(&file)?)?);
        let case = read().unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        assert!(!case.checks.is_empty(), "{} checks nothing", file.display());
        Self { folder, ..case }
    }
}
