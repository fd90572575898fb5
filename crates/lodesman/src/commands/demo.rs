//! `lodesman demo`: a guided tour in four parts, which needs no cluster.
//!
//! The submodules hold the script of each part. The proxy, the sample application and the manifests
//! come from the `demo` crate.

mod canary;
mod placement;
mod release;
mod rollback;

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    net::SocketAddr,
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use lodesman_demo::{Folder, Sandbox};
use lodesman_ingress::Event;
use lodesman_release::serve_page;
use tracing::Level;

use super::release::ui;
use crate::{
    output::{self, BOLD, DIM},
    runtime,
};

const REREAD_INTERVAL: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  lodesman demo          walk through it all, then keep serving
  lodesman demo | cat    walk through it and exit

It needs no cluster and no files, and listens on free loopback ports only.";

/// Take a tour without a cluster: a Deployment's canary, a release by hand, pod placement and a rollback
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Demo {}

impl Demo {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        lodesman_logging::start(Level::WARN);
        runtime::block_on(async {
            let mut sandbox = Sandbox::start().await?;
            if canary::play(&mut sandbox).await? != Event::Stop
                && release::play(&mut sandbox).await? != Event::Stop
            {
                placement::play().await?;
                finish(&mut sandbox).await?;
            }
            sandbox.server.drain(Duration::ZERO).await;
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// On a terminal, gives the user time to read before more text scrolls in.
async fn pause() {
    if io::stdout().is_terminal() {
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

/// Plays the last part, and on a terminal keeps serving afterwards. The release page starts first,
/// so that it records the rollback and can show it.
async fn finish(sandbox: &mut Sandbox) -> anyhow::Result<()> {
    if sandbox.annotate(&[release::ALL_TO_V1]).await? == Event::Stop {
        return Ok(());
    }
    let (site, folder) = (sandbox.site(), sandbox.folder.clone());
    let (listener, page) = ui::listen(0).await?;
    let routes = ui::Routes::new();
    let acting = async {
        let proxy = sandbox.address();
        tokio::select! {
            played = rollback::play(&site, proxy) => played?,
            stopped = sandbox.until_stopped() => return stopped,
        }
        if io::stdout().is_terminal() { keep_serving(sandbox, page).await } else { Ok(()) }
    };
    tokio::select! {
        // Poll the routes first, so that they are there when the page first asks for them.
        biased;
        never = follow(&folder, &routes) => match never {},
        failed = serve_page(listener, &site, None, "the demo".into(), routes.clone()) => match failed? {},
        ended = acting => ended,
    }
}

/// Keeps the page's routes in step with the demo's files.
async fn follow(folder: &Folder, routes: &ui::Routes) -> Infallible {
    let mut followed = folder.routes();
    loop {
        // A refresh reports only new problems, so the full list has to come from a fresh reader.
        let (table, reports) = (followed.refresh().table, folder.routes().refresh().reports);
        routes.publish(ui::Compiled { table, reports });
        tokio::time::sleep(REREAD_INTERVAL).await;
    }
}

async fn keep_serving(sandbox: &mut Sandbox, page: SocketAddr) -> anyhow::Result<()> {
    // Keep the release record, as `kubectl apply` would, because the page reads the rollback from
    // it.
    let record = sandbox.site().record().await;
    let lines: Vec<_> =
        release::FINAL_ANNOTATIONS.iter().copied().chain(record.as_deref()).collect();
    if sandbox.annotate(&lines).await? == Event::Stop {
        return Ok(());
    }
    let url = format!("http://{}/", sandbox.address());
    let (folder, manifest) = (sandbox.folder.0.display(), sandbox.folder.manifest());
    output::print(&format!(
        "
{BOLD}Your turn{BOLD:#}
The page is at {BOLD}http://{page}/{BOLD:#}, with the rollback and a trickle of visitors to show.
The proxy is still up. Staff get v2, and so do 20% of the rest.
In another terminal:

  curl {url}
  curl -b ring=staff {url}
  for i in $(seq 100); do curl -s {url}; done | sort | uniq -c
  lodesman explain request {url} -H 'Cookie: ring=staff' -f {folder}

Change the weights in {BOLD}{}{BOLD:#}: they apply on saving.
{DIM}Ctrl-C stops the demo and removes that folder.{DIM:#}
",
        manifest.display()
    ))?;
    while sandbox.server.next_event().await? != Event::Stop {
        output::print("Your edit is in force.\n")?;
    }
    Ok(())
}
