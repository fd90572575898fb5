//! Which version of a route is shown as the stable one. The size of a share never decides, or the
//! label would jump to the new version halfway through its release.

use lodesman_objects::Name;
use lodesman_route::Split;

use crate::{
    layout::share,
    record::{Phase, Release},
};

/// `members` are in the order of the spec, and `releases` are the record's, newest last.
pub(super) fn among<'m>(
    members: &'m [Name],
    split: &Split,
    releases: &[Release],
) -> Option<&'m Name> {
    let serving = || members.iter().filter(|member| share(&split.unmatched, member) > 0.0);
    let previous = |release: &Release| match release.phase {
        Phase::Shifting => release.previous_among(members),
        _ => None,
    };
    let winner = |release: &Release| match release.phase {
        Phase::Shifting => None,
        Phase::Promoted => serving().find(|member| release.to.contains(member)),
        Phase::RolledBack => serving().find(|member| release.from.contains(member)),
    };
    let has_rule = |member: &Name| split.rules.iter().any(|(owner, ..)| owner == member);
    (releases.iter().rev().find_map(previous))
        .or_else(|| releases.iter().rev().find_map(winner))
        .or_else(|| serving().find(|member| !has_rule(member)))
}

#[cfg(test)]
mod tests {
    use super::{Phase::*, *};

    /// The stable one of `a`, `b` and `c`, after a release from `b` to `c` that is in this phase.
    fn stable(weights: [u64; 3], ruled: Option<&str>, phase: Option<Phase>) -> Option<String> {
        let members = ["a", "b", "c"].map(Name::from);
        let split = Split {
            unmatched: members.iter().cloned().zip(weights).filter(|(_, it)| *it > 0).collect(),
            rules: Vec::from_iter(ruled.map(|it| (it.into(), String::new(), Default::default()))),
        };
        let release =
            phase.map(|phase| serde_json::json!({"from": ["b"], "to": ["c"], "phase": phase}));
        let releases = Vec::from_iter(release.map(|it| serde_json::from_value(it).unwrap()));
        among(&members, &split, &releases).map(|name| name.to_string())
    }

    #[test]
    fn the_record_and_then_the_order_of_the_spec_decide() {
        for (weights, ruled, phase, expected) in [
            ([0, 0, 100], None, Some(Shifting), Some("b")),
            ([80, 10, 10], None, Some(Promoted), Some("c")),
            ([10, 10, 80], None, Some(RolledBack), Some("b")),
            ([0, 100, 0], None, Some(Promoted), Some("b")),
            ([1, 0, 99], None, Some(RolledBack), Some("a")),
            ([1, 9, 90], None, None, Some("a")),
            ([0, 10, 90], None, None, Some("b")),
            ([80, 10, 10], Some("a"), None, Some("b")),
            ([100, 0, 0], Some("a"), None, None),
        ] {
            assert_eq!(stable(weights, ruled, phase).as_deref(), expected, "{weights:?} {phase:?}");
        }
    }
}
