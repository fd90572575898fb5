//! Follows the shares that the release controller gives to Deployments' new pods, and takes each
//! one back when it is no longer renewed.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::ListParams};
use lodesman_compile::{Router, Share};
use lodesman_objects::Key;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    client::{describe, status_of},
    watch::{Tolerant, Update, Watch},
};

/// After a refusal, the right to read shares is asked for again this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// The shares in force, by the key of their ConfigMap.
#[derive(Default)]
pub(super) struct Shares {
    /// Each with the moment at which it lapses, or `None` once it has.
    known: HashMap<Key, (Share, Option<Instant>)>,
    /// The first list has come, or has failed.
    pub is_answered: bool,
}

/// Runs until the receiver is gone. Many installations have no canaries and no right to read them,
/// so a refusal is not logged.
pub(super) async fn watch<M>(
    api: Api<Tolerant<ConfigMap>>,
    wrap: impl Fn(Update<Share>) -> M,
    sender: mpsc::Sender<M>,
) {
    let selector = format!("{}={}", Share::LABEL.0, Share::LABEL.1);
    let trial = ListParams::default().labels(&selector).limit(1);
    loop {
        let refusal = api.list(&trial).await.err().filter(|error| status_of(error) == Some(403));
        let Some(cause) = refusal.as_ref().map(describe) else { break };
        if sender.send(wrap(Update::Unlisted { cause, is_forbidden: true })).await.is_err() {
            return;
        }
        sleep(RETRY_INTERVAL).await;
    }
    let read = |map: Tolerant<ConfigMap>| Share::parse(map.into_inner()?.data?.get(Share::KEY)?);
    Watch::new(api).labels(&selector).sparse().run(read, wrap, sender).await;
}

impl Shares {
    pub fn receive(&mut self, update: Update<Share>, router: &mut Router) {
        self.is_answered = true;
        let Update::Changed { objects, .. } = update else { return };
        for (key, share) in objects {
            // A list after an outage repeats what is known, and that is no renewal.
            if self.known.get(&key).map(|(known, _)| known) == share.as_ref() {
                continue;
            }
            let deployment = share.as_ref().map(Share::deployment_key);
            let earlier = self.known.remove(&key).map(|(known, _)| known.deployment_key());
            if let Some(earlier) = earlier.filter(|earlier| Some(earlier) != deployment.as_ref()) {
                router.set_share(&earlier, None);
            }
            let Some((share, deployment)) = share.zip(deployment) else { continue };
            let left = Some(share.time_left(Timestamp::now())).filter(|left| !left.is_zero());
            let in_force = if left.is_some() { share.clone() } else { share.clone().lapsed() };
            // The router ignores `until`, so a mere renewal changes nothing there.
            router.set_share(&deployment, Some(in_force));
            self.known.insert(key, (share, left.map(|left| Instant::now() + left)));
        }
    }

    pub fn next_lapse(&self) -> Option<Instant> {
        self.known.values().filter_map(|(_, lapses_at)| *lapses_at).min()
    }

    /// Takes back the shares whose time is up.
    pub fn lapse(&mut self, router: &mut Router) {
        let now = Instant::now();
        for (share, lapses_at) in self.known.values_mut() {
            if lapses_at.take_if(|at| *at <= now).is_some() {
                let deployment = share.deployment_key();
                tracing::warn!(
                    "Deployment {}: the release controller has stopped renewing the share of its new pods, so they get none",
                    lodesman_objects::printable(&deployment.to_string())
                );
                router.set_share(&deployment, Some(share.clone().lapsed()));
            }
        }
    }
}
