//! Builds the answer to `/releases/NAMESPACE`, from which `lodesman release` judges a version.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use lodesman_route::{
    Name, Route, RouteTable,
    figures::{EDITION, Figures, Followed, Served, Subject},
};

use crate::shared::Shared;

/// Sums the workers' counts for the routes of one namespace.
pub(super) fn figures(shared: &Shared, namespace: &str) -> Figures {
    let table = shared.table.load_full();
    let served = http_routes(&table).filter_map(|route| {
        let key = route.source.as_ref().filter(|key| *key.namespace == *namespace)?;
        Some(Served { name: key.label(), revision: route.revision().cloned() })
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

/// The routes that lead requests to a Service. The table has a rule of Gateway API once for each of
/// its matches, hosts and listeners, but here it comes only once.
fn http_routes(table: &RouteTable) -> impl Iterator<Item = &Route> {
    let mut seen = HashSet::default();
    table.routes().map(|route| &**route).filter(move |route| {
        !route.versions().is_empty()
            && match route.source.as_ref().map(|source| source.kind) {
                Some("Ingress") => true,
                Some("HTTPRoute" | "GRPCRoute") => seen.insert(route.id),
                _ => false,
            }
    })
}

/// The namespace's Services that routes lead to, and the new revisions behind them.
fn services_and_canaries(table: &RouteTable, namespace: &str) -> (Vec<Name>, Vec<Followed>) {
    let (mut services, mut canaries) = (BTreeSet::new(), BTreeMap::new());
    for route in http_routes(table).filter(|it| it.is_judged() && it.policy.fault.is_none()) {
        for member in route.versions().iter().filter(|member| member.fault.is_none()) {
            if *member.backend.service.namespace != *namespace {
                continue;
            }
            let Some((_, subject)) = route.subject(member).filter(|it| *it.0 == *namespace) else {
                continue;
            };
            // A connection that is passed through has no requests to share out or to judge by.
            let is_relayed =
                route.rule.is_none() && table.host(&route.host).passthrough(&route.host).is_some();
            services.extend((!is_relayed).then(|| subject.service.clone()));
            for canary in &member.backend.endpoints().canaries {
                let followed =
                    canaries.entry(canary.revision.clone()).or_insert_with(|| Followed {
                        deployment: canary.deployment.clone(),
                        revision: canary.revision.clone(),
                        stamp: canary.stamp.clone(),
                        subjects: Vec::new(),
                    });
                let revision = Some(canary.revision.clone());
                followed.subjects.push(Subject { revision, ..subject.clone() });
            }
        }
    }
    for followed in canaries.values_mut() {
        followed.subjects.sort_unstable();
        followed.subjects.dedup();
    }
    (services.into_iter().collect(), canaries.into_values().collect())
}
