//! A proxy under measurement.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lodesman_testkit::{Certificate, HOST, Port, Process, Request, Wire, eventually_equals};
use tempfile::TempDir;

use super::routes::Routes;
use crate::bench::machine::Core;

/// How to make one program do [the work](super::work), in one process.
pub trait Recipe {
    fn name(&self) -> &'static str;

    fn program(&self) -> anyhow::Result<PathBuf>;

    /// The argument that makes the program print its version.
    fn version_argument(&self) -> &'static str;

    /// Writes the configuration, and adds to `command` what makes the program use it.
    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()>;
}

/// What differs between rows. Peers always have one route and one worker.
#[derive(Clone, Copy)]
pub struct Setup {
    pub routes: Routes,
    pub api: Api,
    pub workers: u32,
    /// To stdout, which is a file.
    pub logs: bool,
    /// Where Lodesman sends the spans of 1% of its requests.
    pub collector: Option<SocketAddr>,
    /// Peers are then tuned for those.
    pub has_large_replies: bool,
}

/// How Lodesman is given its routes.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Ingress,
    /// One HTTPRoute. That cannot match a single cookie, so it matches the whole `Cookie` header.
    HttpRoute,
    /// An Ingress with the very rules of [`Self::HttpRoute`].
    IngressLikeHttpRoute,
}

/// Where a contender keeps its files, listens and forwards to.
pub struct Site<'a> {
    pub setup: Setup,
    pub folder: &'a Path,
    pub certificate: &'a Certificate,
    /// The certificate and its key.
    pub pem: &'a Path,
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub admin: SocketAddr,
    /// For a listener that must exist and gets no requests.
    pub spare: SocketAddr,
    pub old: SocketAddr,
    pub new: SocketAddr,
}

pub struct Contender {
    pub name: &'static str,
    pub setup: Setup,
    pub process: Process,
    ports: [Port; 4],
    folder: TempDir,
}

impl Contender {
    pub async fn start(
        recipe: &dyn Recipe,
        setup: Setup,
        (old, new): (SocketAddr, SocketAddr),
        core: Core,
    ) -> anyhow::Result<Self> {
        let (name, mut command) = (recipe.name(), core.command(&recipe.program()?)?);
        let (folder, ports) = (TempDir::new()?, std::array::from_fn(|_| Port::reserve()));
        let [http, https, admin, spare] = ports.each_ref().map(Port::address);
        let (certificate, pem) = (&Certificate::covering(&[HOST]), &folder.path().join("tls.pem"));
        fs::write(pem, certificate.pem() + &certificate.key_pem())?;
        recipe.configure(
            &mut command,
            &Site {
                setup,
                folder: folder.path(),
                certificate,
                pem,
                http,
                https,
                admin,
                spare,
                old,
                new,
            },
        )?;

        let mut process = Process::spawn(&mut command);
        process.listening_on(http).await;
        // Some listen before they have read their routes.
        let status = async || Wire::connect(http).await.exchange(&Request::get("/")).await.status;
        eventually_equals(&format!("the status from {name}"), 200, status).await;
        Ok(Self { name, setup, process, ports, folder })
    }

    pub fn http(&self) -> SocketAddr {
        self.ports[0].address()
    }

    pub fn https(&self) -> SocketAddr {
        self.ports[1].address()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}
