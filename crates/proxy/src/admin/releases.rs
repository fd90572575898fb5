//! Builds the answer to `/releases/NAMESPACE`, from which `lodesman release` judges a version.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use lodesman_route::{
    Name, RouteTable,
    figures::{EDITION, Figures, Followed, Served, Subject},
};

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
    let (services, canaries) = services_and_canaries(&table, namespace);
    Figures {
        edition: EDITION,
        process: format!("{:016x}", shared.process),
        uptime_seconds: shared.started.elapsed().as_secs_f64(),
        ingresses: ingresses.into_iter().collect(),
        versions: versions.into_values().collect(),
        unwatched: unwatched.map(|(run, _)| run).collect(),
        services: Some(services),
        has_controller: shared.run_monitor.has_controller(),
        canaries,
    }
}

/// The Services that the namespace's routes lead to, and the new revisions behind them.
fn services_and_canaries(table: &RouteTable, namespace: &str) -> (Vec<Name>, Vec<Followed>) {
    let (mut services, mut canaries) = (BTreeSet::new(), BTreeMap::new());
    for route in table.routes().filter(|route| route.is_judged()) {
        let Some(source) = route.source.as_ref().filter(|it| *it.namespace == *namespace) else {
            continue;
        };
        // A connection that is passed through has no requests to share out or to judge by.
        let is_relayed = table.host(&route.host).passthrough(&route.host).is_some();
        for backend in route.versions().iter().map(|member| &member.backend) {
            services.extend((!is_relayed).then(|| backend.service.name.clone()));
            for canary in &backend.endpoints().canaries {
                let followed =
                    canaries.entry(canary.revision.clone()).or_insert_with(|| Followed {
                        deployment: canary.deployment.clone(),
                        revision: canary.revision.clone(),
                        stamp: canary.stamp.clone(),
                        subjects: Vec::new(),
                    });
                followed.subjects.push(Subject {
                    ingress: source.name.clone(),
                    route: route.name(),
                    service: backend.service.name.clone(),
                    revision: Some(canary.revision.clone()),
                });
            }
        }
    }
    for followed in canaries.values_mut() {
        followed.subjects.sort_unstable();
        followed.subjects.dedup();
    }
    (services.into_iter().collect(), canaries.into_values().collect())
}
