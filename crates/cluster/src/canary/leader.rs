//! Starts an attendant for each Deployment that needs one, and tells it of the Deployment's changes.
//! A Deployment with nothing under way has no attendant, and costs no request.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::{StreamExt, stream::FuturesUnordered};
use lodesman_objects::{Deployment, Key};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    attendant::{Context, attend},
    cache::Cache,
};

/// Each look goes through the whole cache, so changes that come close together share one.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// After an attendant's last write, the cache is given this long to show it.
const REST: Duration = Duration::from_millis(250);
const REST_AFTER_FAULT: Duration = Duration::from_secs(2);

pub(super) async fn attend_to_all(cache: &Cache, context: &Context<'_>) {
    let mut attended = HashMap::<Key, watch::Sender<Option<Arc<Deployment>>>>::default();
    let mut attendants = FuturesUnordered::new();
    loop {
        {
            let known = cache.known.read();
            let current = |key: &Key| known.deployments.get(key).map(|(it, _)| it.clone());
            for (key, changes) in &attended {
                let current = current(key);
                changes
                    .send_if_modified(|told| std::mem::replace(told, current.clone()) != current);
            }
            for key in known.unsettled() {
                attended.entry(key).or_insert_with_key(|key| {
                    let (sender, changes) = watch::channel(current(key));
                    attendants.push(attend_once(context, key.clone(), changes));
                    sender
                });
            }
        }
        let (earliest, mut is_due) = (Instant::now() + LOOK_INTERVAL, false);
        loop {
            tokio::select! {
                Some(key) = attendants.next() => drop(attended.remove(&key)),
                () = cache.changed.notified(), if !is_due => {}
                () = sleep_until(earliest), if is_due => break,
            }
            is_due = true;
        }
    }
}

async fn attend_once(
    context: &Context<'_>,
    key: Key,
    changes: watch::Receiver<Option<Arc<Deployment>>>,
) -> Key {
    match attend(context, &key, changes).await {
        Ok(()) => sleep(REST).await,
        Err(cause) => {
            if context.complaints.lock().allows() {
                tracing::warn!("Deployment {key}: {cause}; trying again");
            }
            sleep(REST_AFTER_FAULT).await;
        }
    }
    key
}
