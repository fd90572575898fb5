//! One worker's counts of TCP and UDP sessions, and of TLS connections that are relayed.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
};

use foldhash::{HashMap, HashSet};
use lodesman_route::{Cause, Name, QualifiedName, RouteTable, Source};

#[derive(Default)]
pub(crate) struct StreamSet(pub HashMap<StreamLabels, StreamSeries>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct StreamLabels {
    /// `TCP`, `UDP` or `TLS`.
    pub protocol: &'static str,
    pub port: u16,
    /// `None` for an entry of `tcp-services` or `udp-services`.
    pub source: Option<Source>,
    /// `None` for a session that was turned away before it had a backend.
    pub service: Option<QualifiedName>,
}

#[derive(Default)]
pub(crate) struct StreamSeries {
    /// Each open session holds a reference, so that it adds its bytes as they pass.
    pub bytes: Arc<StreamBytes>,
    /// The sessions that have ended, by the cause of their failure.
    pub ended: BTreeMap<Option<Cause>, u64>,
    is_orphan: bool,
}

#[derive(Default)]
pub(crate) struct StreamBytes {
    pub received: AtomicU64,
    pub sent: AtomicU64,
}

impl StreamLabels {
    /// That of the route, or else that of the Service.
    pub fn namespace(&self) -> Option<&Name> {
        let of_service = self.service.as_ref().map(|service| &service.namespace);
        self.source.as_ref().map(|source| &source.namespace).or(of_service)
    }
}

impl StreamSeries {
    pub fn open_sessions(&self) -> usize {
        Arc::strong_count(&self.bytes) - 1
    }
}

impl StreamSet {
    /// Drops the series that have had no route and no session since the last sweep.
    pub fn sweep(&mut self, table: &RouteTable) {
        if self.0.is_empty() {
            return;
        }
        let mut live = HashSet::default();
        for route in table.routes() {
            let services = route.members().map(|member| Some(&member.backend.service));
            live.extend(services.chain([None]).map(|service| (route.source.as_ref(), service)));
        }
        let services = table.listeners().iter().flat_map(|listener| &listener.service);
        live.extend(services.map(|it| (None, Some(&it.backend.service))));
        self.0.retain(|labels, series| {
            let is_live = live.contains(&(labels.source.as_ref(), labels.service.as_ref()));
            let is_orphan = !is_live && series.open_sessions() == 0;
            !(std::mem::replace(&mut series.is_orphan, is_orphan) && is_orphan)
        });
    }
}

/// The status that nginx gives a session which ended for this cause.
pub(crate) fn session_status(cause: Option<Cause>) -> u16 {
    match cause {
        None => 200,
        Some(Cause::Malformed | Cause::ClientTimeout) => 400,
        Some(Cause::Denied) => 403,
        Some(Cause::InvalidRoute | Cause::Internal) => 500,
        Some(Cause::Overloaded) => 503,
        Some(_) => 502,
    }
}
