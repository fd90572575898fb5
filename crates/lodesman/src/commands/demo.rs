//! `lodesman demo`

mod backend;
mod placement;
mod release;
mod rollback;
mod site;
mod stage;

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use lodesman_release::serve_page;
use tracing::Level;

use super::release::ui;
use crate::{
    output::{self, BOLD, DIM},
    server::{self, Event},
};
use stage::Stage;

const EXAMPLES: &str = "\
Examples:
  lodesman demo          walk through it all, then keep serving
  lodesman demo | cat    walk through it and exit

It needs no cluster and no files, and listens on free loopback ports only.";

/// Walk through a canary release over real sockets, pods under two profiles, and a rollback
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Demo {}

impl Demo {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        output::start_logging(Level::WARN);
        server::block_on(async {
            let mut stage = Stage::start().await?;
            if release::play(&mut stage).await? != Event::Stop {
                placement::play().await?;
                finish(&mut stage).await?;
            }
            stage.server.drain(Duration::ZERO).await;
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// Time to read one step before the next scrolls in.
async fn pause() {
    if io::stdout().is_terminal() {
        tokio::time::sleep(Duration::from_millis(700)).await;
    }
}

/// The page watches from the start of the last act, so that it can show it afterwards.
async fn finish(stage: &mut Stage) -> anyhow::Result<()> {
    if stage.annotate(&[release::AT_REST]).await? == Event::Stop {
        return Ok(());
    }
    let (site, folder) = (stage.site(), stage.folder.clone());
    let (listener, page) = ui::listen(0).await?;
    let routes = ui::Routes::new();
    let acting = async {
        let proxy = stage.address();
        tokio::select! {
            played = rollback::play(&site, proxy) => played?,
            stopped = stage.until_stopped() => return stopped,
        }
        if io::stdout().is_terminal() { keep_serving(stage, page).await } else { Ok(()) }
    };
    tokio::select! {
        // The routes come first, so that the page's first look finds them.
        biased;
        never = folder.follow(&routes) => match never {},
        failed = serve_page(listener, &site, "the demo".into(), routes.clone()) => match failed? {},
        ended = acting => ended,
    }
}

async fn keep_serving(stage: &mut Stage, page: SocketAddr) -> anyhow::Result<()> {
    // The record stays, as it would under `kubectl apply`: the page finds the rollback there.
    let record = stage.site().record().await;
    let lines: Vec<_> = release::SANDBOX.iter().copied().chain(record.as_deref()).collect();
    if stage.annotate(&lines).await? == Event::Stop {
        return Ok(());
    }
    let url = format!("http://{}/", stage.address());
    let (folder, manifest) = (stage.folder.0.display(), stage.folder.manifest());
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
    while stage.server.next_event().await? != Event::Stop {
        output::print("Your edit is in force.\n")?;
    }
    Ok(())
}
