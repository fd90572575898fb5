//! `lodesman release ui`: serves the release page on loopback until it is interrupted.

mod routes;

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Error, ensure};
use clap::Args;
use lodesman_release::{Document, Monitor, Target, serve_page, serve_page_of};
use lodesman_serving::Signals;
use tokio::{net::TcpListener, time::timeout};
use tracing::Level;

pub use self::routes::{Compiled, Routes};
use super::{ReplicaFlags, parse_target};
use crate::{flags::RoutingFlags, output};

/// How long to wait for the routes before serving the page. Without the wait, the page would open
/// with a warning that it has no routes.
const FIRST_READ: Duration = Duration::from_secs(2);

/// Serve a read-only page of the releases and their history, on loopback
#[derive(Args)]
#[command(mut_arg("paths", |paths| paths.hide(true)))]
#[command(mut_arg("namespace", |flag| flag.help("The namespace to show [default: all, or the kubeconfig context's if that is forbidden]")))]
#[command(
    after_help = "Examples:\n  lodesman release ui -n shop --port 8000\n  lodesman release ui deploy/shop\n\n\
                        The routing flags are for diagnostics and for explaining requests: give those that the controller has."
)]
pub struct Ui {
    /// Show only the releases of this Ingress, httproute/NAME, grpcroute/NAME or Deployment [default: all]
    #[arg(value_name = "INGRESS|deploy/NAME", value_parser = parse_target)]
    target: Option<Target>,

    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,

    #[command(flatten)]
    replicas: ReplicaFlags,

    #[command(flatten)]
    routing: RoutingFlags,
}

impl Ui {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { target, port, replicas, routing } = self;
        let (source, mut signals) = (&routing.source, Signals::listen()?);
        ensure!(source.paths.is_empty(), "releases are watched in a cluster, so -f does not apply");
        let site = replicas
            .site(&source.cluster, source.namespace.clone(), &routing.annotations_prefix)
            .await?;
        Monitor::new(&site, Duration::ZERO).look_at(target.as_ref()).await.map_err(Error::msg)?;
        let (listener, address) = listen(port).await?;
        let shows_all = source.namespace.is_none()
            && target.is_none()
            && site.sees_all_namespaces().await.map_err(Error::msg)?;
        let title = match &target {
            Some(Target::Document(label)) => {
                let (kind, name) = Document::identify(label);
                format!("{kind} {}/{name}", site.namespace)
            }
            Some(Target::Deployment(name)) => format!("Deployment {}/{name}", site.namespace),
            None if shows_all => "all namespaces".into(),
            None => format!("namespace {}", site.namespace),
        };
        output::print(&format!(
            "The releases of {title} are at http://{address}/ until Ctrl-C.\n"
        ))?;
        // Start the log, because it is the only place where a watch that fails later is reported.
        lodesman_logging::start(Level::WARN);
        let routes = Routes::new();
        let first_result = routes.first_result();
        let serving = async {
            timeout(FIRST_READ, first_result).await.ok();
            match shows_all {
                true => serve_page_of(listener, &site, title, routes.clone()).await,
                false => serve_page(listener, &site, target, title, routes.clone()).await,
            }
        };
        tokio::select! {
            failed = serving => match failed? {},
            never = routes.follow_cluster(&routing) => match never {},
            () = signals.next() => Ok(ExitCode::SUCCESS),
        }
    }
}

pub async fn listen(port: u16) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}
