//! What the release controller tells the proxies about one Deployment's new pods.
//!
//! The controller stores a [`Share`] as JSON in a ConfigMap and keeps renewing it. Each proxy
//! passes it to [`Router::set_share`](crate::Router::set_share).

use std::time::Duration;

use jiff::Timestamp;
use lodesman_objects::{Key, Name, Percent};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub version: u32,
    pub namespace: Name,
    pub deployment: Name,
    /// The `pod-template-hash` of the new revision, and that of the one that it would replace.
    pub revision: Name,
    pub stable: Name,
    /// The new pods whose containers are ready.
    pub pods: Vec<Name>,
    pub percent: Percent,
    /// The text of `lodesman/canary-match`.
    pub testers: String,
    /// The pods keep the share even after their gates have opened.
    pub is_promoted: bool,
    /// Names the step, and replicas report it back. Without one the pods get no share.
    pub stamp: Option<Name>,
    /// When the share lapses, unless it is renewed.
    pub until: Option<Timestamp>,
}

impl Share {
    pub const VERSION: u32 = 1;
    /// A share lasts this long after its last renewal.
    pub const LIFETIME: Duration = Duration::from_secs(10);
    /// The key of the ConfigMap that holds it.
    pub const KEY: &str = "share";
    /// The label of a ConfigMap that holds one.
    pub const LABEL: (&str, &str) = ("lodesman/canary-state", "sharing");

    /// The most that `held` pods may get beside `others`, which is twice their part of all pods.
    /// More could overload them, and overload looks like a regression.
    pub fn cap(held: usize, others: usize) -> Percent {
        let (all, one) = (Percent::ALL.millionths(), Percent::whole(1).millionths());
        let exact = (2 * all * held as u64).checked_div((held + others) as u64).unwrap_or(0);
        let unit = if exact < one { one / 100 } else { one };
        Percent::from_millionths(exact - exact % unit)
    }

    /// `None` if the text is damaged or in another version of the format.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|share: &Self| share.version == Self::VERSION)
    }

    pub fn deployment_key(&self) -> Key {
        Key::new(self.namespace.clone(), self.deployment.clone())
    }

    /// How long it still lasts. A clock that is behind the controller's cannot stretch that beyond
    /// [`Self::LIFETIME`].
    pub fn time_left(&self, now: Timestamp) -> Duration {
        let left = self.until.and_then(|until| Duration::try_from(until.duration_since(now)).ok());
        left.unwrap_or_default().min(Self::LIFETIME)
    }

    /// What remains when nobody renews it. The pods are kept, since they are the last resort.
    #[must_use]
    pub fn lapsed(self) -> Self {
        Self {
            percent: Percent::NONE,
            testers: String::new(),
            is_promoted: false,
            stamp: None,
            until: None,
            ..self
        }
    }
}
