//! `lodesman release ui`

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::ExitCode,
};

use anyhow::{Context, Error, ensure};
use clap::Args;
use lodesman_release::{Explainer, Site, serve_page};
use tokio::net::TcpListener;

use super::ReplicaFlags;
use crate::{
    commands::explain::Question,
    output,
    routes::{Refresh, RoutingFlags},
    server::Signals,
};

/// Serve a read-only page of the namespace's releases, on loopback
#[derive(Args)]
#[command(mut_arg("paths", |paths| paths.hide(true)))]
#[command(mut_arg("namespace", |flag| flag.help("The namespace to show [default: the kubeconfig context's]")))]
#[command(after_help = "Examples:\n  lodesman release ui -n shop --port 8000\n\n\
                        The routing flags are for explaining requests: give those that the controller has.")]
pub struct Ui {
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
        let Self { port, replicas, routing } = self;
        let (source, mut signals) = (&routing.source, Signals::listen()?);
        ensure!(source.paths.is_empty(), "releases are watched in a cluster, so -f does not apply");
        let site = replicas
            .site(&source.cluster, source.namespace.clone(), &routing.annotations_prefix)
            .await?;
        site.survey(None).await.map_err(Error::msg)?;
        let (listener, address) = listen(port).await?;
        let title = format!("namespace {}", site.namespace);
        output::print(&format!(
            "The releases of {title} are at http://{address}/ until Ctrl-C.\n"
        ))?;
        tokio::select! {
            failed = serve_page(listener, &site, title, explainer(move || routing.read())) => match failed? {},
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

/// The objects are read afresh for each question.
pub fn explainer(read: impl Fn() -> anyhow::Result<Refresh> + Send + Sync + 'static) -> Explainer {
    let explain = move |text: &str| -> anyhow::Result<String> {
        let question: Question = text.parse()?;
        let (_, answer) = question.ask(&read()?.table)?;
        Ok(anstream::adapter::strip_str(&answer).to_string())
    };
    Box::new(move |text| explain(text).map_err(|error| format!("{error:#}")))
}
