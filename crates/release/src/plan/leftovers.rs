//! Finds what still leads to a Service that a promotion has retired. Whoever now scales that
//! Service to zero would break those routes.

use lodesman_objects::Name;

use crate::{Document, Survey, document::local_service, layout};

/// A warning for each Ingress and route that can still send a request to one of `retired`.
pub(crate) fn leftovers(
    survey: &Survey,
    promoted: &Document,
    retired: &[Name],
    prefix: &str,
) -> Vec<String> {
    let others = survey.documents.iter().map(|stored| &stored.document);
    let documents = others.filter(|other| other.label() != promoted.label()).chain([promoted]);
    let mut warnings = Vec::new();
    for document in documents {
        for service in retired {
            if let Some(place) = place_of(document, service, survey, prefix) {
                warnings.push(format!(
                    "the {document} still leads to {service}, {place}; change that before {service} is scaled down"
                ));
            }
        }
    }
    warnings
}

fn place_of(document: &Document, service: &Name, survey: &Survey, prefix: &str) -> Option<String> {
    let ingress = match document {
        Document::Ingress(ingress) => ingress,
        Document::Route(route) => {
            let (index, rule) = route.rules.iter().enumerate().find(|(_, rule)| {
                let mut serving = rule.backends.iter().filter(|backend| backend.weight > 0);
                serving.any(|backend| local_service(route, backend) == Some(service))
            })?;
            return Some(format!("in {}", layout::gateway::rule_name(index, rule)));
        }
    };
    if ingress.default_backend.as_ref().is_some_and(|backend| backend.service == *service) {
        return Some("as its default backend".into());
    }
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    paths.filter_map(|path| path.backend.as_ref()).find(|backend| backend.service == *service)?;
    let routes = layout::routes([document], &survey.backends, prefix);
    // A `canary-*` Ingress has no routes of its own.
    if routes.is_empty() {
        return Some("as a canary".into());
    }
    let route = routes.iter().find(|route| route.split().can_choose(service))?;
    Some(format!("on {}", route.name()))
}
