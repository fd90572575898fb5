//! Finds out which kinds of Gateway API the cluster has, and in which versions.
//!
//! A refusal alone does not tell, since the API server checks rights before it looks for the kind.
//! Its discovery documents do, and reading those takes no right to CRDs.

use std::time::Duration;

use foldhash::HashMap;
use lodesman_objects::{Kind, gateway::GROUP};
use tokio::{sync::Mutex, time::Instant};

use super::resource::{VERSIONS, plural};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
};

/// The watches of all missing kinds ask at about the same time, and share one answer.
const FRESHNESS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Discovery(Mutex<Option<Survey>>);

struct Survey {
    taken_at: Instant,
    /// The best version of each resource. `None` if discovery itself is forbidden.
    versions: Option<HashMap<String, &'static str>>,
}

#[derive(Clone, Copy)]
pub(super) enum Served {
    As(&'static str),
    No,
    Unknown,
}

impl Discovery {
    pub async fn find(&self, cluster: &Cluster, kind: Kind) -> Result<Served, String> {
        let mut latest = self.0.lock().await;
        let survey = match latest.take().filter(|survey| survey.taken_at.elapsed() < FRESHNESS) {
            Some(survey) => survey,
            None => Survey { versions: versions(cluster).await?, taken_at: Instant::now() },
        };
        Ok(match &latest.insert(survey).versions {
            Some(versions) => versions.get(&plural(kind)).map_or(Served::No, |it| Served::As(it)),
            None => Served::Unknown,
        })
    }
}

async fn versions(cluster: &Cluster) -> Result<Option<HashMap<String, &'static str>>, String> {
    let mut versions = HashMap::default();
    for version in VERSIONS {
        let path = format!("{GROUP}/{version}");
        match in_time(cluster.client.list_api_group_resources(&path)).await? {
            Ok(list) => list.resources.into_iter().for_each(|resource| {
                versions.entry(resource.name).or_insert(version);
            }),
            Err(error) => match status_of(&error) {
                Some(404) => {}
                Some(403) => return Ok(None),
                _ => return Err(describe(&error)),
            },
        }
    }
    Ok(Some(versions))
}
