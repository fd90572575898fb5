//! The backends: one nginx that answers from memory, to leave its core to the load.

use std::fs;
use std::net::SocketAddr;

use lodesman_testkit::{Port, Process, tools};
use tempfile::TempDir;

use super::peers::nginx;
use super::work::{FORWARDED, HEADERS_PATH, LARGE_BYTES, LARGE_PATH, REPLY_BYTES};
use crate::bench::machine::Core;

pub struct Backends {
    _process: Process,
    _folder: TempDir,
    old: Port,
    new: Port,
}

impl Backends {
    pub async fn start(core: Core) -> anyhow::Result<Self> {
        let (folder, old, new) = (TempDir::new()?, Port::reserve(), Port::reserve());
        fs::write(folder.path().join(&LARGE_PATH[1..]), vec![b'.'; LARGE_BYTES])?;
        let servers = server("old", old.address()) + &server("new", new.address());
        let mut command = core.command(&tools::NGINX.path()?)?;
        nginx::configure(&mut command, folder.path(), &servers)?;
        let mut process = Process::spawn(&mut command);
        process.listening_on(new.address()).await;
        Ok(Self { _process: process, _folder: folder, old, new })
    }

    /// The addresses of the old and the new version.
    pub fn addresses(&self) -> (SocketAddr, SocketAddr) {
        (self.old.address(), self.new.address())
    }
}

/// A server whose replies start with `version`.
fn server(version: &str, address: SocketAddr) -> String {
    let headers =
        FORWARDED.map(|name| format!(r"{name}=$http_{}\n", name.replace('-', "_"))).concat();
    format!(
        r#"
        server {{
            listen {address};
            location / {{ return 200 "{version:.<REPLY_BYTES$}"; }}
            location = {LARGE_PATH} {{ root .; sendfile on; }}
            location = {HEADERS_PATH} {{ return 200 "{headers}"; }}
        }}"#
    )
}
