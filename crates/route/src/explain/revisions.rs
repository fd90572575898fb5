//! Explains how a Service's share is divided while one of its Deployments is being released.

use super::Share;
use crate::{backend::CanaryPods, scope::Scope, split::Member, table::route::Route};

/// Divides `whole`, the share of `member`, between the Service's other pods and each canary.
pub(super) fn divide(whole: Share, route: &Route, member: &Member, scope: &Scope) -> Vec<Share> {
    let endpoints = member.backend.endpoints();
    let Ok(draw) = route.revision_draw(member, &endpoints, scope.request) else {
        return vec![whole];
    };
    let (canaries, total) = (&endpoints.canaries, draw.weights.iter().sum::<u64>().max(1));
    let others_are_gone = endpoints.is_empty() || endpoints.is_terminating;
    let share = |index: usize| {
        let (canary, weight) = (canaries.get(index), draw.weights[index]);
        let (part, note) = match &draw.settled {
            _ if whole.percent == 0.0 => (0.0, whole.note.clone()),
            Some((chosen, why)) if *chosen == index => (1.0, Some(why.to_string())),
            Some(_) => (0.0, Some("this request goes to another revision".into())),
            None => {
                let note = match canary {
                    Some(_) if others_are_gone && weight > 0 => {
                        Some("the new revision serves, as no other pod is ready".into())
                    }
                    Some(canary) => Some(describe(canary)),
                    None if others_are_gone => Some("it has no ready endpoint".into()),
                    None => whole.note.clone(),
                };
                (weight as f64 / total as f64, note)
            }
        };
        let percent = whole.percent * part;
        // Shares are whole millionths, so this rounding removes only the noise of floating point.
        let percent = (percent * 1e10).round() / 1e10;
        let share = match (canary, &canaries[..]) {
            (Some(canary), _) => Share::of(&member.for_canary(canary), scope, percent, note),
            (None, [only]) => Share {
                revision: Some(only.stable.clone()),
                ..Share::of(member, scope, percent, note)
            },
            (None, _) => Share::of(member, scope, percent, note),
        };
        Share { filters: whole.filters.clone(), outcome: whole.outcome.clone(), ..share }
    };
    [canaries.len()].into_iter().chain(0..canaries.len()).map(share).collect()
}

fn describe(canary: &CanaryPods) -> String {
    let what = format!("the new revision of the Deployment {}", canary.deployment);
    let rules: Vec<_> = canary.testers.iter().map(ToString::to_string).collect();
    match (&canary.stamp, &rules[..]) {
        (None, _) => format!("{what} is held, and has no share"),
        (_, []) => what,
        _ => format!("{what}; none of its testers' rules matches: {}", rules.join(", ")),
    }
}
