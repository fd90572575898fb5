//! Notices when a `lodesman release run` has been killed. A run asks every replica for figures each
//! second. If it stops asking while its new version still gets traffic, nobody is judging that
//! version any more.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use lodesman_route::{
    RouteTable,
    figures::{CONTROLLER_PARAMETER, Canary, WATCH_PARAMETER},
};
use parking_lot::Mutex;
use tokio::sync::watch;

/// A run that has not asked for this long counts as gone.
const SILENCE: Duration = Duration::from_secs(10);
/// The same for the release controller. It is longer, so that it outlasts a change of leader.
const CONTROLLER_SILENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct RunMonitor {
    /// For each run in the route table, when it last asked for figures, or else when it first
    /// appeared.
    last_visits: Mutex<BTreeMap<Canary, Instant>>,
    controller_visit: Mutex<Option<Instant>>,
    pub unwatched: watch::Sender<Vec<Canary>>,
}

impl RunMonitor {
    /// Notes that a run has asked for the figures of `namespace`. The `query` names the run, and
    /// says whether the release controller is asking.
    pub fn note_visit(&self, namespace: &str, query: &str) {
        // On its way to a pod, the API server adds `=` to a bare parameter and escapes the slash.
        if query.split('&').any(|it| it.split('=').next() == Some(CONTROLLER_PARAMETER)) {
            *self.controller_visit.lock() = Some(Instant::now());
        }
        let watched = query.split('&').find_map(|it| it.strip_prefix(WATCH_PARAMETER));
        let watched = watched.map(|it| it.replace("%2F", "/"));
        let Some((ingress, service)) = watched.as_deref().and_then(|it| it.rsplit_once('/')) else {
            return;
        };
        let canary = Canary {
            namespace: namespace.into(),
            ingress: ingress.into(),
            service: service.into(),
        };
        if let Some(last_visit) = self.last_visits.lock().get_mut(&canary) {
            *last_visit = Instant::now();
        }
    }

    /// Whether a release controller has asked for figures lately.
    pub fn has_controller(&self) -> bool {
        self.controller_visit.lock().is_some_and(|at| at.elapsed() < CONTROLLER_SILENCE)
    }

    /// Every run under way, and whether nobody watches it.
    pub fn runs(&self) -> Vec<(Canary, bool)> {
        let visits = self.last_visits.lock();
        visits.iter().map(|(canary, at)| (canary.clone(), at.elapsed() >= SILENCE)).collect()
    }

    /// Starts and stops tracking runs to match `table`.
    pub fn follow(&self, table: &RouteTable) {
        let canaries = table.routes().flat_map(|route| {
            route.services_on_trial().filter_map(|service| {
                let key = route.source.as_ref()?;
                let (namespace, ingress) = (key.namespace.clone(), key.label());
                Some(Canary { namespace, ingress, service: service.clone() })
            })
        });
        let mut current: BTreeMap<_, _> = canaries.map(|each| (each, Instant::now())).collect();
        let mut visits = self.last_visits.lock();
        for (canary, at) in &mut current {
            *at = visits.get(canary).copied().unwrap_or(*at);
        }
        *visits = current;
    }

    /// Publishes the runs that have gone silent.
    pub fn announce(&self) {
        let silent = self.runs().into_iter().filter(|(_, is_unwatched)| *is_unwatched);
        self.unwatched.send_replace(silent.map(|(canary, _)| canary).collect());
    }
}
