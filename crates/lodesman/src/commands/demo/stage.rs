//! Two versions of an application behind a proxy that reads a temporary folder.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use lodesman_objects::{Files, Key, Kind, ReadOptions};
use lodesman_proxy::Config;
use lodesman_routing::Options;
use tempfile::TempDir;
use tokio::time::timeout;

use super::backend;
use crate::{
    routes::FileRoutes,
    server::{Event, Server},
};

/// The names of the Services, which are also what their backends answer.
pub const VERSIONS: [&str; 2] = ["v1", "v2"];

const MANIFEST: &str = "ingress.yaml";
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Stage {
    pub server: Server,
    folder: TempDir,
}

impl Stage {
    /// Starts with the Services alone. The first [`annotate`](Self::annotate) adds the Ingress.
    pub async fn start() -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("lodesman-").context("cannot make a temporary folder")?;
        let mut supporting = include_str!("settings.yaml").to_owned();
        for version in VERSIONS {
            let port = backend::start(version).await?.to_string();
            let template = include_str!("version.yaml");
            supporting += &template.replace("$VERSION", version).replace("$PORT", &port);
        }
        fs::write(folder.path().join("services.yaml"), supporting)?;

        let options = ReadOptions { namespace: "default".into(), kinds: Kind::ROUTING.into() };
        let files = Files::new(vec![folder.path().into()], options);
        let configmap = Some(Key::new("default", "settings"));
        let routes = FileRoutes::new(files, Options { configmap, ..Options::default() });
        let config = Config {
            bind_address: Some(Ipv4Addr::LOCALHOST.into()),
            // One worker has one deck, so that even separate curls add up exactly.
            workers: Some(NonZeroUsize::MIN),
            ..Config::default()
        };
        Ok(Self { server: Server::from_files(routes, config)?, folder })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.proxy.addresses().http
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn manifest(&self) -> PathBuf {
        self.folder().join(MANIFEST)
    }

    /// Saves the Ingress with other annotations, and waits until the proxy has noticed.
    pub async fn annotate(&mut self, lines: &[&str]) -> anyhow::Result<Event> {
        let lines: Vec<_> = lines.iter().map(|line| format!("    {line}")).collect();
        let text = include_str!("ingress.yaml").replace("$ANNOTATIONS", &lines.join("\n"));
        let draft = self.folder().join(".draft");
        fs::write(&draft, text)?;
        fs::rename(draft, self.manifest())?;
        timeout(PATIENCE, self.server.next_event()).await.context("the edit was not noticed")?
    }
}
