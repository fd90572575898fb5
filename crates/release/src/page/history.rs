//! What the page remembers of the last half hour: the points of its charts, and the marks on them.
//!
//! A mark is a label for a change, such as "new 25%". `lodesman release` stores its own marks in
//! the record. Changes by hand leave none, so they are found here by comparing each status with the
//! one before.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use lodesman_objects::Name;
use serde::Serialize;

use crate::{DeploymentStatus, Measured, ReleaseStatus, Status, record::Mark};

const KEPT_MILLISECONDS: i64 = 30 * 60 * 1000;

#[derive(Default)]
pub(super) struct History {
    /// The latest status, with the marks added that the record has dropped or never had.
    pub status: Option<Status>,
    pub points: VecDeque<Point>,
}

#[derive(Serialize)]
pub(super) struct Point {
    pub milliseconds: i64,
    /// The key is the namespace, the Ingress, its first route and the Service, with spaces between.
    /// For a Deployment it is the namespace, `deploy/NAME` and the revision.
    versions: BTreeMap<String, Measured>,
}

impl History {
    pub fn enter(&mut self, mut status: Status) {
        if let Some(earlier) = self.status.take() {
            for release in &mut status.releases {
                let is_same = |each: &&ReleaseStatus| {
                    (&each.namespace, &each.ingress) == (&release.namespace, &release.ingress)
                        && each.routes.iter().any(|route| release.routes.contains(route))
                };
                match earlier.releases.iter().find(is_same) {
                    Some(earlier) => carry_over(earlier, release, status.time),
                    None => mark_beginning(release, status.time),
                }
            }
        }
        let point = Point::of(&status);
        self.points.retain(|each| point.milliseconds - each.milliseconds < KEPT_MILLISECONDS);
        self.points.push_back(point);
        self.status = Some(status);
    }
}

impl Point {
    fn of(status: &Status) -> Self {
        let has_rates = status.window_seconds > 0.0 && !status.replicas.is_empty();
        let mut versions = BTreeMap::new();
        let mut add = |key: String, is_idle: bool, measured: &Measured| {
            if has_rates {
                versions.insert(key, if is_idle { Measured::default() } else { measured.clone() });
            }
        };
        for ReleaseStatus { namespace, ingress, routes, is_idle, versions, .. } in &status.releases
        {
            for it in versions {
                add(
                    format!("{namespace} {ingress} {} {}", routes[0], it.service),
                    *is_idle,
                    &it.measured,
                );
            }
        }
        for DeploymentStatus { namespace, deployment, is_idle, versions, .. } in &status.deployments
        {
            for it in versions {
                add(
                    format!("{namespace} deploy/{deployment} {}", it.revision),
                    *is_idle,
                    &it.measured,
                );
            }
        }
        Self { milliseconds: status.time.as_millisecond(), versions }
    }
}

/// Marks a release that has just appeared, if its first weights or rules were written by hand.
fn mark_beginning(release: &mut ReleaseStatus, now: Timestamp) {
    if release.marks.is_empty() || release.is_edited_by_hand {
        release.marks.push(edit_mark(release, &describe_shares(release), now));
    }
}

/// The record holds only the last few changes by `lodesman release`, and an edit may drop it. So
/// earlier marks are kept here, and a change that came with no mark is given one.
fn carry_over(earlier: &ReleaseStatus, release: &mut ReleaseStatus, now: Timestamp) {
    let has_new_mark = release.marks.last().is_some_and(|mark| !holds(earlier, mark));
    let is_recorded = has_new_mark && !release.is_edited_by_hand;
    let edit = describe_edit(earlier, release).filter(|_| !is_recorded);
    let edit = edit.map(|what| edit_mark(release, &what, now));
    let is_lost = |mark: &&Mark| {
        now.as_millisecond() - mark.at.as_millisecond() < KEPT_MILLISECONDS && !holds(release, mark)
    };
    let lost: Vec<_> = earlier.marks.iter().filter(is_lost).cloned().collect();
    release.marks.extend(lost);
    release.marks.extend(edit);
    release.marks.sort_by_key(|mark| mark.at);
    let rollbacks = [earlier.rollback.clone(), release.rollback.take()];
    release.rollback = rollbacks.into_iter().flatten().max_by_key(|mark| mark.at);
}

fn holds(release: &ReleaseStatus, mark: &Mark) -> bool {
    release.marks.iter().any(|each| each.at == mark.at && each.what == mark.what)
}

fn edit_mark(release: &ReleaseStatus, what: &str, at: Timestamp) -> Mark {
    // The weights of `canary-*` are usually written by a program.
    let how = if release.is_read_only { "edited" } else { "by hand" };
    Mark { at, what: format!("{how}: {what}"), cause: None }
}

/// What has changed in the weights or the rules, if anything has, short enough for a chart.
fn describe_edit(earlier: &ReleaseStatus, release: &ReleaseStatus) -> Option<String> {
    if release.is_broken {
        (!earlier.is_broken).then(|| "a broken entry".into())
    } else if earlier.is_broken || shares(earlier) != shares(release) {
        Some(describe_shares(release))
    } else {
        (earlier.split.rules != release.split.rules).then(|| "rules".into())
    }
}

/// Lists the shares for a mark. The stable version has whatever is left, so it is named only when
/// it has 100%.
fn describe_shares(release: &ReleaseStatus) -> String {
    let shown = release.versions.iter().filter(|version| match version.is_stable {
        true => version.configured_percent == 100.0,
        false => version.configured_percent > 0.0,
    });
    let shown = shown.map(|version| {
        format!("{} {}%", version.service, (version.configured_percent * 1e4).round() / 1e4)
    });
    shown.collect::<Vec<_>>().join(", ")
}

/// A Service that joins with no share moves no traffic, so it is left out.
fn shares(release: &ReleaseStatus) -> BTreeMap<&Name, f64> {
    let serving = release.versions.iter().filter(|version| version.configured_percent > 0.0);
    serving.map(|version| (&version.service, version.configured_percent)).collect()
}
