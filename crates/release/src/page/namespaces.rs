//! Reads the status of every namespace that the page shows, and joins them into one.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{StreamExt, stream};
use lodesman_objects::Name;
use tokio::time::Instant;

use crate::{Monitor, Site, Sites, Status, Target};

const WINDOW: Duration = Duration::from_secs(3);
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);
/// How many namespaces are read at a time.
const CONCURRENCY: usize = 16;

/// The [`Sites`] of a page that shows one namespace.
pub(super) struct Only<'a, S>(pub &'a S, pub Option<Target>);

impl<'a, S: Site> Sites for Only<'a, S> {
    type Site = &'a S;

    fn home(&self) -> &'a S {
        self.0
    }

    async fn others(&self) -> Result<BTreeMap<Name, &'a S>, String> {
        Ok(BTreeMap::new())
    }

    fn target(&self) -> Option<&Target> {
        self.1.as_ref()
    }
}

pub(super) struct Namespaces<'a, A: Sites> {
    sites: &'a A,
    home: Monitor<A::Site>,
    others: BTreeMap<Name, Monitor<A::Site>>,
    searched: Option<Instant>,
    /// Why the last search for namespaces failed.
    failure: Option<String>,
}

impl<'a, A: Sites> Namespaces<'a, A> {
    pub fn new(sites: &'a A) -> Self {
        let home = Monitor::new(sites.home(), WINDOW);
        Self { sites, home, others: BTreeMap::new(), searched: None, failure: None }
    }

    /// Fails only if the home namespace cannot be read. Any other becomes a warning.
    pub async fn look(&mut self) -> Result<Status, String> {
        if self.searched.is_none_or(|time| time.elapsed() >= SEARCH_INTERVAL) {
            self.search().await;
        }
        let others = stream::iter(&mut self.others)
            .map(async |(name, monitor)| (name, monitor.look(None).await))
            .buffered(CONCURRENCY);
        let (home, others) =
            tokio::join!(self.home.look_at(self.sites.target()), others.collect::<Vec<_>>());
        let mut status = home?;
        for (name, other) in others {
            match other {
                Ok(other) => join(&mut status, other),
                Err(cause) => {
                    status.warnings.push(format!("the namespace {name} is not shown: {cause}"));
                }
            }
        }
        status.warnings.extend(self.failure.clone());
        Ok(status)
    }

    async fn search(&mut self) {
        match self.sites.others().await {
            Ok(found) => {
                self.others.retain(|name, _| found.contains_key(name));
                for (name, site) in found {
                    self.others.entry(name).or_insert_with(|| Monitor::new(site, WINDOW));
                }
                self.failure = None;
            }
            Err(cause) => self.failure = Some(format!("some namespaces may be missing: {cause}")),
        }
        self.searched = Some(Instant::now());
    }
}

fn join(status: &mut Status, other: Status) {
    // The same replicas answer for every namespace, and so give the same warnings.
    for (all, more) in
        [(&mut status.replicas, other.replicas), (&mut status.warnings, other.warnings)]
    {
        let new: Vec<_> = more.into_iter().filter(|each| !all.contains(each)).collect();
        all.extend(new);
    }
    status.releases.extend(other.releases);
    status.deployments.extend(other.deployments);
    status.namespaces.extend(other.namespaces);
}
