//! Whether the Services can take their new shares.

use std::{collections::BTreeSet, sync::Arc};

use lodesman_routing::Route;

use super::{State, aim::Aims};
use crate::{Percent, layout::ready_endpoints};

/// A pod with more than this many times its even part of the load is worth a warning.
const OVERLOAD: f64 = 2.0;

/// Returns warnings.
pub(super) fn check(
    state: &State,
    aims: &Aims,
    routes: &[Arc<Route>],
) -> Result<BTreeSet<String>, String> {
    let mut warnings = BTreeSet::new();
    for aim in &aims.routes {
        let Some(route) = routes.iter().find(|route| route.name() == aim.group.route) else {
            continue;
        };
        // A third version that stays idle says nothing about what the load needs.
        let in_use = aim.shares.iter().filter(|(service, share)| {
            **share > Percent::NONE || state.share(aim.group, service) > 0.0
        });
        let all: usize = in_use.map(|(service, _)| ready_endpoints(route, service)).sum();
        for (&service, &share) in aim.shares.iter().filter(|(_, share)| **share > Percent::NONE) {
            let takes_rest = aim.takes_rest == Some(service);
            match ready_endpoints(route, service) {
                0 if takes_rest => {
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
