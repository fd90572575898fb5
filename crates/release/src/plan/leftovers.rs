//! Finds what still leads to a Service that a promotion has retired. Whoever now scales that
//! Service to zero would break those routes.

use lodesman_objects::{Ingress, Key, Name};

use crate::{Survey, layout};

/// A warning for each Ingress that can still send a request to one of `retired`.
pub(crate) fn leftovers(
    survey: &Survey,
    promoted: &Ingress,
    retired: &[Name],
    prefix: &str,
) -> Vec<String> {
    let others = survey.ingresses.iter().map(|stored| &*stored.ingress);
    let ingresses = others.filter(|other| other.key != promoted.key).chain([promoted]);
    let mut warnings = Vec::new();
    for ingress in ingresses {
        for service in retired {
            if let Some(place) = place_of(ingress, service, survey, prefix) {
                warnings.push(warning(&ingress.key, service, &place));
            }
        }
    }
    warnings
}

fn place_of(ingress: &Ingress, service: &Name, survey: &Survey, prefix: &str) -> Option<String> {
    if ingress.default_backend.as_ref().is_some_and(|backend| backend.service == *service) {
        return Some("as its default backend".into());
    }
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    paths.filter_map(|path| path.backend.as_ref()).find(|backend| backend.service == *service)?;
    let routes = layout::routes([ingress], &survey.backends, prefix);
    // A `canary-*` Ingress has no routes of its own.
    if routes.is_empty() {
        return Some("as a canary".into());
    }
    let route = routes.iter().find(|route| route.split().can_choose(service))?;
    Some(format!("on {}", route.name()))
}

fn warning(ingress: &Key, service: &Name, place: &str) -> String {
    format!(
        "the Ingress {ingress} still leads to {service}, {place}; change that before {service} is scaled down"
    )
}
