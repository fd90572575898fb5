//! Warnings about how an Ingress fares right now, which come and go while it stays unchanged.
//!
//! [`warnings`] is asked after each change in the cluster and every few seconds besides, so a source
//! may depend on endpoints or on the time. Every replica logs a warning when it appears, and the
//! leader keeps an Event for it while it lasts.

use std::sync::Arc;

use foldhash::HashSet;
use lodesman_compile::source_key;
use lodesman_objects::Key;
use lodesman_route::figures::Canary;
use tokio::sync::watch;

use super::snapshot::{Snapshot, wait_for_change};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct LiveWarning {
    pub ingress: Key,
    /// The Event's reason.
    pub reason: &'static str,
    /// Another text is another Event, so it must not hold a count or an age that keeps changing.
    pub message: String,
}

/// All that hold now. `unwatched` are the runs that have stopped asking this replica for figures.
pub(super) fn warnings(snapshot: &Snapshot, unwatched: &[Canary]) -> Vec<LiveWarning> {
    let unwatched = unwatched.iter().map(|canary| LiveWarning {
        ingress: Key::new(canary.namespace.clone(), canary.ingress.clone()),
        reason: "ReleaseUnwatched",
        message: canary.unwatched_warning(),
    });
    outages(snapshot).chain(unwatched).collect()
}

/// Never returns.
pub(super) async fn log_warnings(
    mut snapshots: watch::Receiver<Arc<Snapshot>>,
    unwatched: &watch::Receiver<Vec<Canary>>,
) {
    let mut logged = HashSet::default();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let current = warnings(&snapshot, &unwatched.borrow());
        for warning in current.iter().filter(|warning| !logged.contains(*warning)) {
            tracing::warn!("Ingress {}: {}", warning.ingress, warning.message);
        }
        logged = current.into_iter().collect();
        wait_for_change(&mut snapshots).await;
    }
}

fn outages(snapshot: &Snapshot) -> impl Iterator<Item = LiveWarning> {
    snapshot.outages.iter().map(|outage| LiveWarning {
        ingress: source_key(&outage.source),
        reason: "NoReadyVersion",
        message: outage.to_string(),
    })
}
