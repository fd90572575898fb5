//! `lodesman demo`

mod backend;
mod placement;
mod release;
mod stage;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use tracing::Level;

use crate::{
    output::{self, BOLD, DIM},
    server::{self, Event},
};
use stage::Stage;

const EXAMPLES: &str = "\
Examples:
  lodesman demo          walk through both, then keep serving
  lodesman demo | cat    walk through them and exit

It needs no cluster and no files, and listens on free loopback ports only.";

/// Walk through a canary release over real sockets, then place pods under two profiles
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
                if io::stdout().is_terminal() {
                    keep_serving(&mut stage).await?;
                }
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

async fn keep_serving(stage: &mut Stage) -> anyhow::Result<()> {
    if stage.annotate(release::SANDBOX).await? == Event::Stop {
        return Ok(());
    }
    let url = format!("http://{}/", stage.address());
    let (folder, manifest) = (stage.folder().display(), stage.manifest());
    output::print(&format!(
        "
{BOLD}Your turn{BOLD:#}
The proxy is still up. Staff get v2, and so do 20% of the rest. In another terminal:

  curl {url}
  curl -b ring=staff {url}
  for i in $(seq 100); do curl -s {url}; done | sort | uniq -c
  lodesman explain request {url} -H 'Cookie: ring=staff' -f {folder}

Change the weights in {BOLD}{}{BOLD:#}: they apply when you save.
{DIM}Ctrl-C stops the demo and removes that folder.{DIM:#}
",
        manifest.display()
    ))?;
    while stage.server.next_event().await? != Event::Stop {
        output::print("Your edit is in force.\n")?;
    }
    Ok(())
}
