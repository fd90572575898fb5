//! The record: the JSON in the annotation `lodesman/release`, where a release's state is kept.
//!
//! It says which Service was stable before a release, how far a run has come, and what was done
//! last. It is stored in users' clusters, so every later version of Lodesman must be able to read
//! it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lodesman_objects::Name;
use serde::{Deserialize, Serialize};

use crate::{Document, Percent, pods::Builds};

pub const ANNOTATION: &str = "lodesman/release";
const VERSION: u32 = 1;
pub(crate) const MARK_LIMIT: usize = 8;
const CAUSE_LIMIT: usize = 600;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    version: u32,
    /// New with every write. A replica reports the one that it has applied.
    pub revision: String,
    /// A hash of the weights and rules as they were written. If it no longer matches, someone has
    /// edited them by hand.
    pub seal: String,
    /// The latest release of each set of routes, newest last.
    pub releases: Vec<Release>,
    /// The step that each `release run` under way has reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Step>,
    /// Records from before runs could go side by side have their only run here. It is moved to
    /// `runs` on reading.
    #[serde(skip_serializing)]
    run: Option<Step>,
    /// What each Service ran when it was last promoted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub promoted: BTreeMap<Name, Builds>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    /// The Services that served before it: where a rollback leads.
    pub from: Vec<Name>,
    pub to: Vec<Name>,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Shifting,
    Promoted,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    pub service: Name,
    pub share: Percent,
    /// What the Service's pods ran. Older records do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builds: Option<Builds>,
    /// It was the last step, and the run ended there as it was told to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_passed: bool,
}

/// A note of one recent change, which `status` lists and the page shows on its charts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub at: Timestamp,
    pub what: String,
    /// Why `release run` rolled back or stopped, with the evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("`{ANNOTATION}` has version {0}, which only a later Lodesman can read")]
    Newer(u32),
    #[error("`{ANNOTATION}` cannot be read: {0}")]
    Damaged(String),
}

impl Record {
    /// Reads the document's record. One without the annotation has an empty one.
    pub fn of(document: &Document) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = document.annotation(ANNOTATION).filter(|text| !text.trim().is_empty());
        let Some(text) = text else { return Ok(Self::default()) };
        let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
        let mut record: Self =
            match serde_json::from_str::<Versioned>(text).map_err(damaged)?.version {
                ..=VERSION => serde_json::from_str(text).map_err(damaged)?,
                newer => return Err(Unreadable::Newer(newer)),
            };
        record.runs.extend(record.run.take());
        Ok(record)
    }

    /// The revision that a replica reports once it serves this version of the document.
    pub fn revision_of(document: &Document) -> Option<String> {
        Self::of(document).ok().map(|record| record.revision).filter(|it| !it.is_empty())
    }

    pub fn mark(&mut self, at: Timestamp, what: String, cause: Option<&str>) {
        let cause = cause.map(|cause| cause[..cause.floor_char_boundary(CAUSE_LIMIT)].to_owned());
        let at = Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at);
        self.marks.push(Mark { at, what, cause });
        self.marks.drain(..self.marks.len().saturating_sub(MARK_LIMIT));
    }

    pub fn text(self) -> String {
        serde_json::to_string(&Self { version: VERSION, ..self }).unwrap_or_default()
    }
}

impl Release {
    /// Which of `members` served before this release, if the release is about their route at all.
    pub fn previous_among<'m>(&self, members: &'m [Name]) -> Option<&'m Name> {
        let is_about_them = members.iter().any(|member| self.to.contains(member));
        members.iter().find(|member| is_about_them && self.from.contains(member))
    }
}

/// Hashes the weights and the rules. The result is stored in records, so the method can never
/// change.
pub(crate) fn seal(document: &Document, prefix: &str) -> String {
    let text = match document {
        Document::Ingress(_) => {
            let text = |name| document.annotation(&format!("{prefix}/{name}")).unwrap_or_default();
            [text("service-weight").trim(), text("service-match").trim()].join("\0")
        }
        Document::Route(route) => {
            let split = route.rules.iter().filter(|rule| rule.backends.len() > 1);
            let backends = split.flat_map(|rule| &rule.backends);
            let weights = backends.map(|it| format!("{}: {}", it.target.name, it.weight));
            weights.collect::<Vec<_>>().join(", ")
        }
    };
    format!("{:08x}", const_fnv1a_hash::fnv1a_hash_str_32(&text))
}
