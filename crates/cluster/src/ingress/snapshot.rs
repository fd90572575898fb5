//! What the controller shares with the tasks that write status and Events.
//!
//! The controller publishes a new snapshot half a second after each change. So those tasks never
//! touch the router, and a slow write never holds up a route.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{self as objects, Diagnostic, Key};
use lodesman_route::Outage;
use tokio::{sync::watch, time::timeout};

use super::addresses::Addresses;

/// Without a change, addresses are read again and failed writes are tried again this often.
pub(super) const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Snapshot {
    pub served: HashMap<Key, Served>,
    pub diagnostics: Vec<Diagnostic>,
    pub outages: Vec<Outage>,
}

pub(super) struct Served {
    pub ingress: Arc<objects::Ingress>,
    pub addresses: Addresses,
}

/// Waits for the next snapshot, but for no longer than [`REFRESH_INTERVAL`].
pub(super) async fn wait_for_change(snapshots: &mut watch::Receiver<Arc<Snapshot>>) {
    if let Ok(Err(_closed)) = timeout(REFRESH_INTERVAL, snapshots.changed()).await {
        std::future::pending().await
    }
}
