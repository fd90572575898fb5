//! The controllers under measurement. Each may use every core, and writes neither an access log
//! nor any Ingress's status. Each does write the status of HTTPRoutes, as Gateway API requires.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use lodesman_testkit::{ConfigMap, Port, Process, Request, tools};

use super::estate::{Estate, GATEWAY_NAMESPACE, LISTENER_PORT};
use super::kind::Kind;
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

    /// The `controllerName` of its GatewayClass.
    pub fn gateway_controller(&self) -> &'static str {
        match self.peer {
            None => "lodesman/gateway",
            Some(Peer::Traefik) => "traefik.io/gateway-controller",
        }
    }

    /// Whether it serves a Gateway behind a Service of its making, not on the listener's own port.
    pub fn makes_services(&self) -> bool {
        self.peer.is_none()
    }

    /// Starts the program without waiting for it.
    pub async fn spawn(&self, estate: &Estate<'_>) -> anyhow::Result<Running> {
        // The Lease's last holder was killed, and the next would wait for it to expire.
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{GATEWAY_NAMESPACE}/leases");
        estate.api().send(Request::new("DELETE", &leases)).await?;

        let ports: [Port; 3] = std::array::from_fn(|_| Port::reserve());
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", estate.kubeconfig());
        match self.peer {
            None => lodesman(&mut command, estate.kind, &ports),
            Some(Peer::Traefik) => traefik(&mut command, estate.kind, &ports),
        }
        let address = estate.gateway_address.unwrap_or(ports[0].address());
        let spawned = Instant::now();
        Ok(Running { process: Process::spawn(&mut command), spawned, address, _ports: ports })
    }
}

/// Killed when dropped.
pub struct Running {
    pub process: Process,
    pub spawned: Instant,
    /// Where it serves the routes.
    pub address: SocketAddr,
    _ports: [Port; 3],
}

fn lodesman(command: &mut Command, kind: Kind, [http, https, healthz]: &[Port; 3]) {
    command
        .args(["ingress", "--configmap", ConfigMap::REFERENCE])
        .arg(format!("--bind-address={}", http.address().ip()))
        .arg(format!("--http-port={}", http.number()))
        .arg(format!("--https-port={}", https.number()))
        .arg(format!("--healthz-port={}", healthz.number()));
    match kind {
        Kind::Ingress => command.arg("--update-status=false"),
        Kind::HttpRoute => command
            .env("POD_NAMESPACE", GATEWAY_NAMESPACE)
            .arg(format!("--publish-status-address={}", http.address().ip()))
            .args(["--gateway-service-selector=app=lodesman", "--gateway-service-type=ClusterIP"]),
    };
}

fn traefik(command: &mut Command, kind: Kind, [http, ..]: &[Port; 3]) {
    // It serves a listener on the entry point that has the listener's port.
    let (provider, port) = match kind {
        Kind::Ingress => ("kubernetesIngressNginx", http.number()),
        Kind::HttpRoute => ("kubernetesGateway", LISTENER_PORT),
    };
    command
        .args(["--global.checkNewVersion=false", "--global.sendAnonymousUsage=false"])
        .arg(format!("--entryPoints.web.address={}:{port}", http.address().ip()))
        .arg(format!("--providers.{provider}=true"))
        // By default it applies a change at most every two seconds, which is policy and not cost.
        .arg("--providers.providersThrottleDuration=0");
}
