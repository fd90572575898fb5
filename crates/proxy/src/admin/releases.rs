//! Builds the answer to `/releases/NAMESPACE`, from which `lodesman release` judges a version.

use std::collections::BTreeSet;

use foldhash::HashMap;
use lodesman_route::figures::{EDITION, Figures, Served};

use crate::shared::Shared;

/// Sums the workers' counts for the routes of one namespace.
pub(super) fn figures(shared: &Shared, namespace: &str) -> Figures {
    let table = shared.table.load_full();
    let served = table.routes().filter(|route| !route.versions().is_empty()).filter_map(|route| {
        let key = route.source.as_ref().filter(|key| *key.namespace == *namespace)?;
        Some(Served { name: key.name.clone(), revision: route.revision().cloned() })
    });
    let ingresses: BTreeSet<_> = served.collect();
    let mut versions = HashMap::default();
    for worker in &shared.workers {
        worker.series.lock().tallies.add_to(&mut versions, namespace);
    }
    let runs = shared.run_monitor.runs().into_iter();
    let unwatched =
        runs.filter(|(run, is_unwatched)| *is_unwatched && *run.namespace == *namespace);
    Figures {
        edition: EDITION,
        process: format!("{:016x}", shared.process),
        uptime_seconds: shared.started.elapsed().as_secs_f64(),
        ingresses: ingresses.into_iter().collect(),
        versions: versions.into_values().collect(),
        unwatched: unwatched.map(|(run, _)| run).collect(),
    }
}
