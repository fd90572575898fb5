//! Checks that each Service has the pods to take its new share, before a plan is written.

use std::{collections::BTreeSet, sync::Arc};

use lodesman_route::Route;

use super::{State, target::Targets};
use crate::{Percent, layout::ready_endpoints};

/// There is a warning if a pod would get more than this many times the average load of a pod.
const OVERLOAD: f64 = 2.0;

/// Fails if a Service is to get traffic and has no ready endpoint. Otherwise returns the warnings.
pub(super) fn check(
    state: &State,
    targets: &Targets,
    routes: &[Arc<Route>],
) -> Result<BTreeSet<String>, String> {
    let mut warnings = BTreeSet::new();
    for target in &targets.routes {
        let Some(route) = routes.iter().find(|route| route.name() == target.group.route) else {
            continue;
        };
        // A version that has no traffic before or after is left out of the average.
        let in_use = target.shares.iter().filter(|(service, share)| {
            **share > Percent::NONE || state.share(target.group, service) > 0.0
        });
        let all: usize = in_use.map(|(service, _)| ready_endpoints(route, service)).sum();
        for (&service, &share) in target.shares.iter().filter(|(_, share)| **share > Percent::NONE)
        {
            let takes_rest = target.takes_rest == Some(service);
            let keeps_shares = route.traffic.keeps_shares;
            let rises = share.fraction() > state.share(target.group, service) + 1e-9;
            match ready_endpoints(route, service) {
                // Taking traffic away from a stable Service that is down must stay possible.
                0 if takes_rest && keeps_shares && !rises => {
                    warnings.insert(format!(
                        "{service} has no ready endpoint, so its {share} is answered with 503"
                    ));
                }
                0 if takes_rest && !keeps_shares => {
                    warnings.insert(format!(
                        "{service} has no ready endpoint, so its {share} goes to the others"
                    ));
                }
                0 => {
                    return Err(format!(
                        "the Service {service} has no ready endpoint; --force goes on all the same"
                    ));
                }
                own if !takes_rest && share.fraction() > OVERLOAD * own as f64 / all as f64 => {
                    warnings.insert(format!("{service} gets {share} of the traffic with only {own} of the {all} ready endpoints"));
                }
                _ => {}
            }
        }
    }
    Ok(warnings)
}
