//! What each version of a release has answered, for `lodesman release`.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use lodesman_objects::Name;
use lodesman_routing::{
    RouteTable,
    figures::{Figures, Served, Subject, Tally, Version},
};

use super::Record;
use crate::server::Shared;

/// One worker's, with their namespaces, by [`Member::version_id`](lodesman_routing::Member::version_id).
#[derive(Default)]
pub(super) struct Tallies(HashMap<u64, (Name, Version)>);

impl Tallies {
    /// The tries count, not the response: neither a retry nor an error page hides a failure.
    pub fn count(&mut self, record: &Record) {
        let Some(route) = record.route.as_ref().filter(|route| route.versions().len() > 1) else {
            return;
        };
        let member = record.member.and_then(|member| route.versions().get(member));
        let Some((key, member)) = route.ingress.as_ref().zip(member) else { return };
        let Some((first, last)) = record.attempts.first().zip(record.attempts.last()) else {
            return;
        };
        let (_, Version { tally, .. }) = self.0.entry(member.version_id).or_insert_with(|| {
            let service = member.backend.service.name.clone();
            let subject = Subject { ingress: key.name.clone(), route: route.name(), service };
            (key.namespace.clone(), Version { subject, tally: Tally::default() })
        });
        let has_failed = record.was_cut_off
            || record
                .attempts
                .iter()
                .any(|each| each.status.is_some_and(|it| it.is_server_error()));
        if let Some(time) = last.header_time {
            tally.latencies.observe(last.started.duration_since(first.started) + time);
        }
        match last.header_time.is_some() || has_failed {
            true => tally.requests += 1,
            false => tally.abandoned += 1,
        }
        tally.errors += u64::from(has_failed);
    }

    pub fn sweep(&mut self, table: &RouteTable) {
        if !self.0.is_empty() {
            let members = table.routes().flat_map(|route| route.versions());
            let live: HashSet<u64> = members.map(|member| member.version_id).collect();
            self.0.retain(|id, _| live.contains(id));
        }
    }
}

pub(crate) fn figures(shared: &Shared, namespace: &str) -> Figures {
    let table = shared.table.load_full();
    let served = table.routes().filter(|route| !route.versions().is_empty()).filter_map(|route| {
        let key = route.ingress.as_ref().filter(|key| *key.namespace == *namespace)?;
        Some(Served { name: key.name.clone(), revision: route.revision().cloned() })
    });
    let ingresses: BTreeSet<_> = served.collect();
    // Also those of a release that has ended: left out now, they would pass for news when it resumes.
    let mut versions = HashMap::<_, Version>::default();
    for worker in &shared.workers {
        let Tallies(tallies) = &worker.series.lock().tallies;
        for (id, (_, version)) in tallies.iter().filter(|(_, (own, _))| **own == *namespace) {
            versions
                .entry(*id)
                .and_modify(|sum| sum.tally.add(&version.tally))
                .or_insert_with(|| version.clone());
        }
    }
    Figures {
        process: format!("{:016x}", shared.process),
        uptime_seconds: shared.started.elapsed().as_secs_f64(),
        ingresses: ingresses.into_iter().collect(),
        versions: versions.into_values().collect(),
    }
}
