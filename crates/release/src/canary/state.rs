//! What is stored about one Deployment's releases. It is kept in users' clusters, so every later
//! version of Lodesman must be able to read it.

use std::fmt;

use jiff::Timestamp;
use lodesman_objects::{Deployment, Name};
use serde::{Deserialize, Serialize};

use crate::{Pair, Percent, record::Mark};

const VERSION: u32 = 1;
const HISTORY_LIMIT: usize = 10;
const PASSED_LIMIT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CanaryState {
    version: u32,
    pub namespace: Name,
    pub deployment: Name,
    pub uid: Name,
    /// The number of the last revision that the controller has dealt with.
    pub seen: u64,
    /// The Deployment's [`fingerprint`] when nothing was left to do. Empty during a release.
    pub settled: String,
    /// A route led to the pods when that was last checked.
    pub is_routed: bool,
    /// The revisions whose pods are not held. The stable one is the last.
    pub passed: Vec<Name>,
    /// The release of the Deployment's current revision, until that has passed.
    pub current: Option<Attempt>,
    /// Earlier releases, newest last.
    pub history: Vec<Attempt>,
    /// The errors and advice about the Deployment. Each has had its Event.
    pub findings: Vec<String>,
    /// The ids of the latest requests that were dealt with.
    pub obeyed: Vec<String>,
    /// When the controller last showed that it is attending to the release.
    pub renewed: Option<Timestamp>,
}

/// One attempt to release a revision. Revisions are named by their pods' `pod-template-hash`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    pub revision: Name,
    /// The revision's number in `kubectl rollout history`.
    pub number: u64,
    pub images: Vec<String>,
    pub stable: Name,
    pub stable_number: u64,
    pub phase: Phase,
    /// An index into `steps`.
    pub step: usize,
    pub steps: Vec<Percent>,
    /// The share in force. It is below the step's if there are too few new pods for that.
    pub share: Percent,
    /// How many rules select testers.
    pub rules: usize,
    pub ready_pods: Pair<usize>,
    /// Why the step cannot pass yet.
    pub waiting: Option<String>,
    /// Some pods were created without a gate, and that has been reported.
    pub has_unheld_pods: bool,
    /// A request to the new pods failed or was given up, so they cannot pass for being idle.
    pub has_failed_requests: bool,
    /// What has happened, newest last. The mark of a failure has the evidence.
    pub marks: Vec<Mark>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// An annotation has an error, so the pods stay held and get no traffic.
    Blocked,
    /// The new pods' containers are not ready yet.
    #[default]
    Starting,
    Judging,
    /// Every step has passed, and the promotion is left to a person.
    Awaiting,
    /// The new revision does badly, but the stable one does worse. A person has to choose.
    Undecided,
    Failed,
    /// It was promoted by hand, and gets all traffic while the old pods leave.
    Promoting,
    Passed,
    /// The Deployment moved on to another revision before there was a verdict.
    Withdrawn,
    /// The revision rolled out without being judged.
    Skipped,
}

#[derive(Debug, thiserror::Error)]
pub enum UnreadableState {
    #[error("its state has version {0}, which only a later Lodesman can read")]
    Newer(u32),
    #[error("its state cannot be read: {0}")]
    Damaged(#[from] serde_json::Error),
}

impl CanaryState {
    pub fn new(deployment: &Deployment) -> Self {
        Self {
            version: VERSION,
            namespace: deployment.key.namespace.clone(),
            deployment: deployment.key.name.clone(),
            uid: deployment.uid.clone(),
            ..Self::default()
        }
    }

    pub fn parse(text: &str) -> Result<Self, UnreadableState> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str::<Versioned>(text)?.version {
            ..=VERSION => Ok(serde_json::from_str(text)?),
            newer => Err(UnreadableState::Newer(newer)),
        }
    }

    /// The name of a revision in messages and figures, which is also its ReplicaSet's.
    pub fn name_of(&self, revision: &str) -> String {
        format!("{}-{revision}", self.deployment)
    }

    pub fn has_passed(&self, revision: &str) -> bool {
        self.passed.iter().any(|passed| **passed == *revision)
    }

    /// Whether a release under way, or one that failed, keeps this revision's gates shut.
    pub fn holds(&self, revision: &str) -> bool {
        !self.has_passed(revision)
            && self.current.as_ref().is_some_and(|attempt| *attempt.revision == *revision)
    }

    /// Makes the revision the stable one.
    pub(super) fn pass(&mut self, revision: &Name) {
        self.passed.retain(|passed| passed != revision);
        self.passed.push(revision.clone());
        self.passed.drain(..self.passed.len().saturating_sub(PASSED_LIMIT));
    }

    pub(super) fn archive(&mut self, attempt: Attempt) {
        self.history.push(Attempt { share: Percent::NONE, waiting: None, ..attempt });
        self.history.drain(..self.history.len().saturating_sub(HISTORY_LIMIT));
    }
}

impl Phase {
    /// Whether the proxies give the new pods a share.
    pub fn has_share(self) -> bool {
        matches!(self, Self::Judging | Self::Awaiting | Self::Undecided | Self::Promoting)
    }

    /// Whether time alone can change it.
    pub fn is_active(self) -> bool {
        self == Self::Starting || self.has_share()
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Changes whenever the Deployment needs another look. Scaling changes it only when that
/// changes the advice on `maxUnavailable`.
pub fn fingerprint(deployment: &Deployment) -> String {
    let Deployment { revision, has_ready_pods, annotations, misplaced, .. } = deployment;
    let strategy =
        (deployment.is_recreate, deployment.keeps_capacity, deployment.progress_deadline);
    let text = format!("{:?}", (revision, has_ready_pods, annotations, misplaced, strategy));
    format!("{:016x}", const_fnv1a_hash::fnv1a_hash_str_64(&text))
}
