//! The demo's last part: a faulty version is released by the code behind `lodesman release run`,
//! which rolls it back.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::ensure;
use lodesman_demo::{FolderSite, IS_FAULTY, visit_steadily};
use lodesman_release::{Ending, Limits, Operator, Percent, Progress, Run, Terms};
use tokio_util::sync::CancellationToken;

use super::pause;
use crate::{
    commands::release::progress::RunDisplay,
    output::{self, BOLD, DIM},
};

const STEPS: [u8; 4] = [5, 25, 50, 100];

/// Visitors keep coming afterwards, so that the page has something to show.
pub async fn play(site: &FolderSite, proxy: SocketAddr) -> anyhow::Result<()> {
    pause().await;
    output::print(&format!(
        "\n{BOLD}A faulty version, rolled back by itself{BOLD:#}\n\
         v2 is back with a bug: it copes with a little traffic, and fails under more.\n\
         The proxy sees every response, so one command can judge it:\n\n   \
         {DIM}lodesman release run shop v2 --steps 5,25,50,100 --interval 1s --min-requests 20{DIM:#}\n\n"
    ))?;
    let failures = Arc::new(AtomicU64::new(0));
    IS_FAULTY.store(true, Ordering::Relaxed);
    tokio::spawn(visit_steadily(proxy, failures.clone()));
    let patience = Duration::from_secs(30);
    let run = Run {
        operator: Operator { site, ingress: "shop", is_forced: false, patience },
        service: "v2".into(),
        terms: Terms {
            steps: STEPS.map(Percent::whole).into(),
            interval: Duration::from_secs(1),
            deadline: patience,
            limits: Limits { min_requests: Some(20), ..Limits::default() },
        },
        promotes: true,
        interrupt: CancellationToken::new(),
    };
    let mut display = RunDisplay::new(&run, "   ");
    let mut show = |progress: Progress| match progress {
        // When the demo is piped, it prints only its story, and no progress on stderr.
        Progress::Watching { .. } if !io::stdout().is_terminal() => {}
        progress => display.show(progress),
    };
    let ending = run.walk(&mut show).await;
    IS_FAULTY.store(false, Ordering::Relaxed);
    ensure!(
        matches!(ending, Ending::RolledBack(_)),
        "the faulty version was not rolled back: {ending:?}"
    );
    let failures = output::count(failures.load(Ordering::Relaxed) as usize, "request");
    output::print(&format!(
        "\nThe bug cost {failures}. On a cluster, `lodesman release ui` shows all this.\n"
    ))
}
