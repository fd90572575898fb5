//! The controllers under measurement. Each may use every core, and writes neither an access log
//! nor any Ingress's status.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lodesman_testkit::{ConfigMap, Port, Process, tools};

use crate::bench::machine;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Peer {
    Traefik,
}

pub struct Contender {
    pub version: String,
    /// `None` for Lodesman.
    peer: Option<Peer>,
    program: PathBuf,
}

impl Contender {
    pub fn lodesman(program: PathBuf) -> anyhow::Result<Self> {
        Ok(Self { version: machine::version(&program, "--version")?, peer: None, program })
    }

    pub fn peer(peer: Peer) -> anyhow::Result<Self> {
        let (program, argument) = match peer {
            Peer::Traefik => (tools::TRAEFIK.path()?, "version"),
        };
        Ok(Self { version: machine::version(&program, argument)?, peer: Some(peer), program })
    }

    pub fn name(&self) -> &'static str {
        match self.peer {
            None => "Lodesman",
            Some(Peer::Traefik) => "Traefik",
        }
    }

    /// Starts the program without waiting for it.
    pub fn spawn(&self, kubeconfig: &Path) -> Running {
        let ports = std::array::from_fn(|_| Port::reserve());
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", kubeconfig);
        match self.peer {
            None => lodesman(&mut command, &ports),
            Some(Peer::Traefik) => traefik(&mut command, &ports),
        }
        Running { process: Process::spawn(&mut command), ports }
    }
}

/// Killed when dropped.
pub struct Running {
    pub process: Process,
    ports: [Port; 3],
}

impl Running {
    pub fn address(&self) -> SocketAddr {
        self.ports[0].address()
    }
}

fn lodesman(command: &mut Command, [http, https, healthz]: &[Port; 3]) {
    command
        .args(["ingress", "--update-status=false", "--configmap", ConfigMap::REFERENCE])
        // A Lease of its own, so that it leads, though the one before it was killed.
        .arg(format!("--election-id=bench-{}", http.number()))
        .arg(format!("--bind-address={}", http.address().ip()))
        .arg(format!("--http-port={}", http.number()))
        .arg(format!("--https-port={}", https.number()))
        .arg(format!("--healthz-port={}", healthz.number()));
}

fn traefik(command: &mut Command, [http, ..]: &[Port; 3]) {
    command
        .args(["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"])
        .arg(format!("--entryPoints.web.address={}", http.address()))
        .arg("--providers.kubernetesIngressNginx=true")
        // By default it applies a change at most every two seconds, which is policy and not cost.
        .arg("--providers.providersThrottleDuration=0");
}
