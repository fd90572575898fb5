//! Finds out whether this replica may do a scheduler's work. One that may not must leave the Lease
//! to another, since nothing is scheduled while it holds it.
//!
//! A list is proved by making it. For other requests the API server is asked whether it would allow
//! them, which every user may do by default.

use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, PostParams},
};
use lodesman_serving::LogThrottle;
use tokio::time::sleep;

use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    watch::Refusal,
};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);
/// The leader's writes are reviewed once in this many of the election's retry periods.
const PERIODS_PER_REVIEW: u32 = 5;
/// What binding takes, all in the core group. A pod is read when its bind gets no answer.
const BINDING: [(&str, &str); 4] = [
    ("create", "pods/binding"),
    ("get", "pods"),
    ("patch", "persistentvolumeclaims"),
    ("patch", "persistentvolumes"),
];

/// Why a right was not proved.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unproved {
    #[error("it is forbidden to {verb} {resource}")]
    Forbidden { verb: &'static str, resource: String },
    #[error("the cluster does not serve {0}")]
    NotServed(String),
    /// The API server gave no answer to the question.
    #[error("{0}")]
    Unknown(String),
}

/// Waits until `resources` can be listed and watched, and pods can be bound. `lacks` is called after
/// each try that was refused something.
pub(super) async fn prove(
    cluster: &Cluster,
    resources: &[ApiResource],
    retry_period: Duration,
    lacks: impl Fn(),
) {
    let complaints = LogThrottle::new(COMPLAINT_INTERVAL);
    let mut last_complaint = String::new();
    loop {
        let reads = resources.iter().map(|resource| may_follow(cluster, resource));
        let (reads, writes) = tokio::join!(join_all(reads), binding_faults(cluster));
        let faults: Vec<_> = reads.into_iter().filter_map(Result::err).chain(writes).collect();
        let Some(first) = faults.first() else { return };
        let complaint = match refusals(&faults) {
            Some(refusals) => {
                lacks();
                refusals
            }
            None => first.to_string(),
        };
        if complaints.allows() || complaint != last_complaint {
            tracing::warn!("not contending for the Lease: {complaint}; trying again");
        }
        last_complaint = complaint;
        sleep(retry_period).await;
    }
}

/// Returns, with the cause, once pods may no longer be bound.
pub(super) async fn binding_revoked(cluster: &Cluster, retry_period: Duration) -> String {
    // An API server that is starting can deny a right for a moment, so one denial is not believed.
    let mut was_refused = false;
    loop {
        match refusals(&binding_faults(cluster).await) {
            Some(cause) if was_refused => return cause,
            refusals => was_refused = refusals.is_some(),
        }
        sleep(retry_period.saturating_mul(if was_refused { 1 } else { PERIODS_PER_REVIEW })).await;
    }
}

pub(super) async fn may_follow(cluster: &Cluster, resource: &ApiResource) -> Result<(), Unproved> {
    may_list(cluster, resource).await?;
    may(cluster, "watch", &resource.group, &resource.plural).await
}

/// Without these rights, devices would be held for a claim that can be neither written nor read back.
pub(super) async fn may_allocate(cluster: &Cluster, claims: &ApiResource) -> Result<(), Unproved> {
    let ApiResource { group, plural, .. } = claims;
    may(cluster, "get", group, plural).await?;
    may(cluster, "patch", group, plural).await?;
    may(cluster, "patch", group, &format!("{plural}/status")).await
}

pub(super) async fn may_list(cluster: &Cluster, resource: &ApiResource) -> Result<(), Unproved> {
    let api = Api::<DynamicObject>::all_with(cluster.client.clone(), resource);
    let listed = in_time(api.list_metadata(&ListParams::default().limit(1))).await;
    let Err(error) = listed.map_err(Unproved::Unknown)? else { return Ok(()) };
    Err(match Refusal::of(status_of(&error)) {
        Some(refusal) => Unproved::of(refusal, "list", resource),
        None => Unproved::Unknown(describe(&error)),
    })
}

impl Unproved {
    pub fn of(refusal: Refusal, verb: &'static str, resource: &ApiResource) -> Self {
        let ApiResource { api_version, plural, .. } = resource;
        match refusal {
            Refusal::Forbidden => Self::Forbidden { verb, resource: plural.clone() },
            Refusal::NotFound => Self::NotServed(format!("{plural} in {api_version}")),
        }
    }
}

async fn binding_faults(cluster: &Cluster) -> Vec<Unproved> {
    let answers = join_all(BINDING.map(|(verb, resource)| may(cluster, verb, "", resource))).await;
    answers.into_iter().filter_map(Result::err).collect()
}

/// Whether the verb is allowed in all namespaces. `resource` may end in a subresource.
async fn may(
    cluster: &Cluster,
    verb: &'static str,
    group: &str,
    resource: &str,
) -> Result<(), Unproved> {
    let mut names = resource.split('/').map(String::from);
    let resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(group.into()),
        resource: names.next(),
        subresource: names.next(),
        ..Default::default()
    });
    let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let answer = in_time(cluster.global().create(&PostParams::default(), &review)).await;
    match answer.map_err(Unproved::Unknown)?.map(|review| review.status) {
        Ok(Some(status)) if status.allowed => Ok(()),
        Ok(_) => Err(Unproved::Forbidden { verb, resource: resource.into() }),
        // Where reviews are not allowed, the scheduler must still be able to run.
        Err(error) if Refusal::of(status_of(&error)).is_some() => Ok(()),
        Err(error) => Err(Unproved::Unknown(describe(&error))),
    }
}

/// All that was refused, as one line. `None` if nothing was.
fn refusals(faults: &[Unproved]) -> Option<String> {
    let (mut forbidden, mut causes) = (Vec::new(), Vec::new());
    for fault in faults {
        match fault {
            Unproved::Forbidden { verb, resource } => forbidden.push(format!("{verb} {resource}")),
            Unproved::NotServed(_) => causes.push(fault.to_string()),
            Unproved::Unknown(_) => {}
        }
    }
    if !forbidden.is_empty() {
        causes.push(format!("it is forbidden to {}", forbidden.join(", ")));
    }
    (!causes.is_empty()).then(|| causes.join("; "))
}
