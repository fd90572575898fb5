//! Warnings about how an Ingress or a route fares right now, which come and go while it stays unchanged.
//!
//! [`warnings`] is asked after each change in the cluster and every few seconds besides, so a source
//! may depend on endpoints or on the time. Every replica logs a warning when it appears, and the
//! leader keeps an Event for it while it lasts.

use std::sync::Arc;

use foldhash::HashSet;
use lodesman_compile::source_key;
use lodesman_objects::{Key, Kind, ObjectRef};
use lodesman_route::figures::Canary;
use tokio::sync::watch;

use super::snapshot::{Snapshot, wait_for_change};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct LiveWarning {
    pub object: ObjectRef,
    /// The Event's reason.
    pub reason: &'static str,
    /// Another text is another Event, so it must not hold a count or an age that keeps changing.
    pub message: String,
}

/// All that hold now. `unwatched` are the runs that have stopped asking this replica for figures.
pub(super) fn warnings(snapshot: &Snapshot, unwatched: &[Canary]) -> Vec<LiveWarning> {
    let unwatched = unwatched.iter().map(|canary| {
        // A route's name starts with its kind, as in `httproute/web`.
        let (kind, name) = canary.ingress.split_once('/').unwrap_or(("", &canary.ingress));
        LiveWarning {
            object: ObjectRef::new(kind_named(kind), Key::new(canary.namespace.clone(), name)),
            reason: "ReleaseUnwatched",
            message: canary.unwatched_warning(),
        }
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
            tracing::warn!("{}: {}", warning.object, warning.message);
        }
        logged = current.into_iter().collect();
        wait_for_change(&mut snapshots).await;
    }
}

fn outages(snapshot: &Snapshot) -> impl Iterator<Item = LiveWarning> {
    snapshot.outages.iter().map(|outage| LiveWarning {
        object: ObjectRef::new(kind_named(outage.source.kind), source_key(&outage.source)),
        reason: "NoReadyVersion",
        message: outage.to_string(),
    })
}

fn kind_named(name: &str) -> Kind {
    let mut kinds = Kind::GATEWAY.iter().copied();
    kinds.find(|kind| kind.name().eq_ignore_ascii_case(name)).unwrap_or(Kind::Ingress)
}
