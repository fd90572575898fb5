//! Starts the demo's two application versions, and a real proxy in front of them that follows a
//! temporary folder of manifests.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroUsize,
    time::Duration,
};

use anyhow::Context;
use lodesman_compile::Options;
use lodesman_ingress::{Event, Server};
use lodesman_proxy::Config;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::{
    backend,
    site::{Folder, FolderSite},
};

/// The names of the Services, which are also what their backends answer.
pub const VERSIONS: [&str; 2] = ["v1", "v2"];

const EDIT_TIMEOUT: Duration = Duration::from_secs(30);

/// The running proxy and its folder. Dropping it removes the folder.
pub struct Sandbox {
    pub server: Server,
    pub folder: Folder,
    _temporary: TempDir,
}

impl Sandbox {
    /// Starts with the Services alone. The first [`annotate`](Self::annotate) adds the Ingress.
    pub async fn start() -> anyhow::Result<Self> {
        let temporary =
            TempDir::with_prefix("lodesman-").context("cannot make a temporary folder")?;
        let mut supporting = include_str!("../manifests/settings.yaml").to_owned();
        for version in VERSIONS {
            let port = backend::start(version).await?.to_string();
            let template = include_str!("../manifests/version.yaml");
            supporting += &template.replace("$VERSION", version).replace("$PORT", &port);
        }
        let folder = Folder(temporary.path().into());
        fs::write(folder.0.join("services.yaml"), supporting)?;
        let config = Config {
            bind_address: Some(Ipv4Addr::LOCALHOST.into()),
            // Each worker splits traffic by itself, so a single worker makes the measured shares
            // exact.
            workers: Some(NonZeroUsize::MIN),
            ..Config::default()
        };
        Ok(Self {
            server: Server::from_files(folder.routes(), config)?,
            folder,
            _temporary: temporary,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.proxy.addresses().http
    }

    pub fn site(&self) -> FolderSite {
        let (healthz, prefix) =
            (self.server.proxy.addresses().healthz, Options::default().annotations_prefix);
        FolderSite::new(self.folder.clone(), healthz, prefix)
    }

    pub async fn until_stopped(&mut self) -> anyhow::Result<()> {
        while self.server.next_event().await? != Event::Stop {}
        Ok(())
    }

    /// Saves the Ingress with other annotations, and waits until the proxy has noticed.
    pub async fn annotate(&mut self, lines: &[&str]) -> anyhow::Result<Event> {
        self.folder.save(lines.iter())?;
        timeout(EDIT_TIMEOUT, self.server.next_event()).await.context("the edit was not noticed")?
    }
}
