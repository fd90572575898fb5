//! A proxy under measurement.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lodesman_testkit::{Port, Process, Request, Wire, eventually_equals};
use tempfile::TempDir;

use super::origin::Origin;
use crate::bench::machine::{self, Core};

/// How to make one program do [the work](super::work), in one process with one worker.
pub trait Recipe {
    fn name(&self) -> &'static str;

    fn program(&self) -> anyhow::Result<PathBuf>;

    /// The argument that makes the program print its version.
    fn version_argument(&self) -> &'static str;

    /// Writes the configuration, and adds to `command` what makes the program use it.
    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()>;
}

/// Where a contender keeps its files, listens and forwards to.
pub struct Site<'a> {
    pub folder: &'a Path,
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub admin: SocketAddr,
    pub old: SocketAddr,
    pub new: SocketAddr,
}

pub struct Contender {
    pub name: &'static str,
    pub version: String,
    pub process: Process,
    ports: [Port; 3],
    _folder: TempDir,
}

impl Contender {
    pub async fn start(recipe: &dyn Recipe, origin: &Origin, core: Core) -> anyhow::Result<Self> {
        let (name, program) = (recipe.name(), recipe.program()?);
        let version = machine::version(&program, recipe.version_argument())?;
        let (folder, ports) = (TempDir::new()?, std::array::from_fn(|_| Port::reserve()));
        let [http, https, admin] = ports.each_ref().map(Port::address);
        let (old, new) = (origin.old_address(), origin.new_address());
        let mut command = core.command(&program)?;
        recipe.configure(
            &mut command,
            &Site { folder: folder.path(), http, https, admin, old, new },
        )?;

        let mut process = Process::spawn(&mut command);
        process.listening_on(http).await;
        // Some listen before they have read their routes.
        let status = async || Wire::connect(http).await.exchange(&Request::get("/")).await.status;
        eventually_equals(&format!("the status from {name}"), 200, status).await;
        Ok(Self { name, version, process, ports, _folder: folder })
    }

    pub fn address(&self) -> SocketAddr {
        self.ports[0].address()
    }
}
