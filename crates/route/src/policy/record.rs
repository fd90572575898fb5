//! The part of the `lodesman/release` record that a proxy reads: which write it is serving, and
//! which runs are under way, so that it can tell when nobody watches one.

use serde::Deserialize;

use crate::name::Name;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RecordHead {
    pub revision: Option<Name>,
    pub runs: Box<[RunStep]>,
    /// An older form of the record has its only run here.
    pub run: Option<Box<RunStep>>,
}

impl RecordHead {
    /// Replicas show the revision to anyone who asks, so only a short hex number is kept.
    pub fn checked(mut self) -> Self {
        self.revision.take_if(|revision| {
            revision.len() > 32 || !revision.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        self
    }
}

/// The step that one `release run` has reached.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunStep {
    pub service: Name,
    /// Such as `25%`.
    pub share: String,
    #[serde(default)]
    pub has_passed: bool,
}
