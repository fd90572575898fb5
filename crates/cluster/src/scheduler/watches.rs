//! Watches every kind of object that affects scheduling, and merges the watches into one stream of
//! changes for the driver.
//!
//! No pod is placed until the required kinds are listed. The kinds that describe devices are
//! optional: while one of them cannot be read, only the pods that need devices wait.

mod devices;
mod message;
mod required;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::Kind;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use self::message::News;
pub use self::snapshot::{Listing, Refused, snapshot};
pub(super) use self::{message::Message, required::required_resources};
use super::rights::Unproved;
use crate::{Cluster, watch::Update};

const BACKLOG: usize = 256;

/// The running watches. Each starts with a consistent list, which holds all that was written before
/// [`Watches::start`].
pub(super) struct Watches {
    messages: mpsc::Receiver<Message>,
    _tasks: JoinSet<()>,
    /// The kinds that have been neither listed nor found to be unavailable.
    awaited: BTreeSet<Kind>,
    /// Why each of these device kinds cannot be read.
    unavailable: BTreeMap<Kind, String>,
    refused: CancellationToken,
}

impl Watches {
    /// A leader stops asking for a required kind that is refused, as another replica may be allowed
    /// to read it. Without a Lease there is nothing better to do than to go on asking.
    pub fn start(cluster: &Cluster, holds_lease: bool) -> Self {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let (mut tasks, refused) = (JoinSet::new(), CancellationToken::new());
        let on_refusal = holds_lease.then_some(&refused);
        let mut awaited = required::start(cluster, &sender, on_refusal, &mut tasks);
        awaited.extend(devices::follow(cluster, &sender, &mut tasks));
        Self { messages, _tasks: tasks, awaited, unavailable: BTreeMap::new(), refused }
    }

    /// Whether every kind's first list has been handed out, or else the news that it is missing.
    pub fn is_synced(&self) -> bool {
        self.awaited.is_empty()
    }

    /// Is cancelled when a leader's watch of a required kind has ended in a refusal.
    pub fn refused(&self) -> CancellationToken {
        self.refused.clone()
    }

    pub async fn next(&mut self) -> Message {
        match self.messages.recv().await {
            Some(message) => self.note(message),
            None => std::future::pending().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Message> {
        self.messages.try_recv().ok().map(|message| self.note(message))
    }

    fn note(&mut self, mut message: Message) -> Message {
        match &message.news {
            News::Update(Update::Changed { is_first_list: true, .. }) => {
                if self.unavailable.remove(&message.kind).is_none() {
                    self.awaited.remove(&message.kind);
                    return message;
                }
                if self.unavailable.is_empty() {
                    tracing::info!("devices can be read now, so pods with claims are scheduled");
                }
            }
            News::Update(_) => return message,
            News::Unavailable(cause) => {
                self.awaited.remove(&message.kind);
                let text = cause.to_string();
                if self.unavailable.insert(message.kind, text.clone()).as_ref() != Some(&text) {
                    match cause {
                        Unproved::NotServed(_) => tracing::info!("pods with claims wait: {text}"),
                        _ => tracing::warn!("pods with claims wait: {text}"),
                    }
                }
            }
        }
        message.devices_unavailable = Some(self.unavailable.values().next().cloned());
        message
    }
}
