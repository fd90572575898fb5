//! Warns of a snippet's `location` that is meant to refuse requests, but never gets them.
//!
//! nginx prefers an exact path, a longer prefix or any regular expression to a plain prefix. So
//! `location /admin { deny all; }` guards nothing once an Ingress has the path `/admin`, or the
//! host has a regular expression. ingress-nginx behaves the same, but does not say so.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Reason, Severity};
use lodesman_route::{
    Budget, Route,
    policy::script::Statement,
    table::{Matcher, NginxRules},
};

use super::{Claim, Merger};
use crate::ingress::{compiler::Compiled, policy::block::Block};

/// Bounds the work for a host whose snippets have very many locations.
const LOCATIONS_PER_HOST: usize = 64;
/// A path segment that no rule is likely to name.
const ANY_SEGMENT: &str = "x0x";

/// The Ingress and the annotation that hold a location. `None` stands for the ConfigMap.
type Author<'a> = Option<(&'a Compiled, &'static str)>;

impl Merger<'_> {
    pub(super) fn warn_of_outranked_locations(&mut self, claims: &[Claim], rules: &NginxRules) {
        let _budget = Budget::open();
        let (settings, mut locations) = (self.settings, Vec::new());
        let server =
            claims.iter().find_map(|&(it, _)| Some((it, it.policy.blocks.server.as_ref()?)));
        if let Some((owner, block)) = server {
            locations
                .extend(block.locations.iter().map(|it| (Some((owner, "server-snippet")), it)));
        }
        let global = [&settings.snippets.server, &settings.snippets.location];
        let global = global.into_iter().flatten().flat_map(|block| &block.locations);
        locations.extend(global.clone().map(|location| (None, location)));
        for &(ingress, _) in claims {
            let own = (ingress.policy.blocks.locations.iter().take(LOCATIONS_PER_HOST))
                .filter(|(_, block)| !global.clone().any(|(_, it)| Arc::ptr_eq(it, block)));
            locations.extend(own.map(|it| (Some((ingress, "configuration-snippet")), it)));
        }
        let refusing = locations.into_iter().filter(|(_, (_, block))| refuses(block));
        for (author, (matcher, _)) in refusing.take(LOCATIONS_PER_HOST) {
            if let Some(winner) = winner_over(matcher, rules) {
                self.warn_outranked(author, matcher, winner, claims, rules);
            }
        }
    }

    fn warn_outranked(
        &mut self,
        author: Author,
        matcher: &Matcher,
        winner: &Route,
        claims: &[Claim],
        rules: &NginxRules,
    ) {
        let Some((rival, claim)) =
            claims.iter().find(|(ingress, _)| Some(&ingress.source) == winner.source.as_ref())
        else {
            return;
        };
        let (ingress, field, whose) = match author {
            Some((ingress, name)) => {
                (ingress, FieldPath::annotation(format!("{}/{name}", self.prefix)), "")
            }
            None => {
                let place = claim.routes.iter().find(|(route, _)| route.id == winner.id);
                let field = place.map(|(_, place)| place.field().field("path"));
                (*rival, field.unwrap_or_else(|| FieldPath::root("spec")), "the ConfigMap's ")
            }
        };
        let message = format!(
            "{whose}`location {matcher}` does not guard {}{}, as the path {} of the Ingress {} \
             always outranks it",
            self.name,
            matcher.sample_path(),
            winner.path,
            rival.object.key
        );
        let is_nested = author.is_some_and(|(_, name)| name == "configuration-snippet");
        let help = match matcher {
            Matcher::Prefix(path) if rules.paths.is_regex() && !is_nested => {
                format!("on a host with regular expressions, write `location ^~ {path}`")
            }
            _ => "put the rule into that Ingress's own annotations".into(),
        };
        let warning = self.report(Severity::Warning, ingress, field, message);
        (warning.reason, warning.help) = (Reason::IgnoredUpstreamToo, Some(help));
    }
}

fn refuses(block: &Block) -> bool {
    let is_refusal =
        |it: &Statement| matches!(it, Statement::Return(code, _) if code.as_u16() >= 400);
    block.is_internal
        || block.access.iter().any(|rule| !rule.allows)
        || block.script.iter().any(is_refusal)
}

/// The route that gets the location's own path, if all the paths that the location was written for
/// lead past it to a backend.
fn winner_over<'r>(matcher: &Matcher, rules: &'r NginxRules) -> Option<&'r Route> {
    let own = matcher.sample_path();
    let below = format!("{}/{ANY_SEGMENT}", own.trim_end_matches('/'));
    let paths = match matcher {
        Matcher::Exact(_) => vec![own],
        Matcher::Prefix(_) | Matcher::Decisive(_) => vec![own, below],
        // The sample stands only for the first of several alternatives.
        Matcher::Regex(pattern, _) if pattern.to_string().contains('|') => return None,
        Matcher::Regex(pattern, _) => {
            let elsewhere = format!("/{ANY_SEGMENT}{own}");
            let mut paths = vec![own, below, elsewhere];
            paths.retain(|path| pattern.is_match(path.as_bytes()) == Ok(true));
            paths
        }
    };
    let backend_route = |path: &String| {
        let route = rules.route_for(path.as_bytes())?;
        (!route.is_snippet && !route.is_default_backend).then_some(route)
    };
    paths.iter().map(backend_route).collect::<Option<Vec<_>>>()?.first().copied()
}
