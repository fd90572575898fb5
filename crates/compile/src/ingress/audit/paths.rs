//! Reports paths that are matched differently than in ingress-nginx.

use http::header::HOST;
use lodesman_route::{Ambiguity, Connection, Decision, RequestHead, Route, decide};

use super::{
    Auditor,
    example::{Example, path_to},
};
use crate::ingress::{
    departures::{Departure, path_departure},
    snapshot::IngressHost,
};

/// Bounds the work for a host that has very many paths.
const PROBES_PER_HOST: usize = 256;

impl Auditor<'_> {
    pub(super) fn paths(&mut self) {
        // A canary has its primary's paths.
        if self.ingress.policy.canary.enabled {
            return;
        }
        for (host, route, place) in self.routes() {
            let field = || place.field().field("path");
            if let Some(Departure { path, message }) = path_departure(route, host.paths) {
                self.differs(field(), message, Example::at(host.tls, &route.host, &path));
            }
            if is_own_target(route) {
                let message = "`rewrite-target` equals this path and does nothing, where \
                    ingress-nginx may rewrite the paths below it, and match the host's paths as \
                    expressions";
                let below = format!("{}/x", route.path.trim_end_matches('/'));
                self.differs(field(), message, Example::at(host.tls, &route.host, &below));
            }
            if let Some(path) = past_step_limit(host, route) {
                let message = "a path on which this expression takes over 1,000,000 steps gets 500";
                self.differs(field(), message, Example::at(host.tls, &route.host, &path));
            }
        }
        let policy = &self.ingress.policy;
        if policy.is_guarded() || policy.blocks.server.is_some() {
            let mut hosts: Vec<_> = self.routes().collect();
            hosts.dedup_by_key(|(_, route, _)| &route.host);
            let found = hosts.iter().find_map(|(host, route, place)| {
                Some((self.with_two_readings(*host, route)?, place))
            });
            if let Some((request, place)) = found {
                let message = "a path whose raw and normalised forms have different guards gets \
                    400, where ingress-nginx goes by the normalised one";
                self.differs(place.field().field("path"), message, request);
            }
        }
    }

    /// Looks for a path with `..` in it that we refuse as ambiguous. It tries one for each of the
    /// host's paths, with the code that serves requests.
    fn with_two_readings(&self, host: IngressHost, own: &Route) -> Option<Example> {
        let levels = host.server.iter().chain(host.paths.routes());
        let locations = levels.flat_map(|route| &route.locations).flat_map(|all| all.paths());
        let routes = host.paths.routes().iter().map(|route| path_to(host, route));
        let paths = [path_to(host, own)].into_iter().chain(locations).chain(routes);
        paths.take(PROBES_PER_HOST).find_map(|path| {
            let path = path.trim_end_matches('/');
            [format!("/x/..{path}"), format!("{path}/../x")].into_iter().find_map(|target| {
                let example = Example::at(host.tls, &own.host, &target);
                (self.decide(&example)?.reply?.ambiguity == Some(Ambiguity::TwoReadings))
                    .then_some(example)
            })
        })
    }

    /// Reports it if another spelling of a path, such as `/ADMIN`, now has to pass this Ingress's
    /// guards.
    pub(super) fn other_spellings(&mut self) {
        let policy = &self.ingress.policy;
        let has_guards = policy.keeps_some_out() || policy.blocks.server.is_some();
        if !has_guards || !policy.guards_other_spellings || policy.canary.enabled {
            return;
        }
        let found = (self.routes().take(PROBES_PER_HOST))
            .find_map(|(host, route, place)| Some((self.with_lookalike(host, route)?, place)));
        if let Some((request, place)) = found {
            let message = "its guards also hold for a path in another case, with a final slash or \
                escaped twice, which ingress-nginx lets past them";
            let undo = "annotate it with `lodesman/guard-other-spellings: \"false\"`";
            self.changed_default(place.field().field("path"), message, undo, request);
        }
    }

    fn with_lookalike(&self, host: IngressHost, own: &Route) -> Option<Example> {
        let server = host.server.as_deref().filter(|server| server.source == own.source);
        let levels = server.into_iter().chain([own]).flat_map(|route| &route.locations);
        let paths = [path_to(host, own)].into_iter().chain(levels.flat_map(|all| all.paths()));
        let mut spellings = paths.take(PROBES_PER_HOST).flat_map(|path| {
            let (bare, rest) = (path.trim_end_matches('/'), path.get(2..).unwrap_or_default());
            let first = path.as_bytes().get(1).copied().unwrap_or(b'x');
            [path.to_ascii_uppercase(), format!("{bare}/"), format!("/%25{first:02x}{rest}")]
        });
        spellings.find_map(|target| {
            let example = Example::at(host.tls, &own.host, &target);
            let Decision { reply, lookalikes, .. } = self.decide(&example)?;
            let is_met = reply.is_some_and(|reply| reply.ambiguity == Some(Ambiguity::Lookalike))
                || lookalikes.iter().any(|each| each.route.source == own.source);
            is_met.then_some(example)
        })
    }

    fn decide(&self, example: &Example) -> Option<Decision<'_>> {
        let (table, uri) = (self.snapshot.table, example.url.parse::<http::Uri>().ok()?);
        let request = http::Request::get(&uri).header(HOST, uri.host()?).body(()).ok()?.into();
        let connection = Connection::new(([192, 0, 2, 1], 0).into(), 443, true);
        Some(decide(table, &RequestHead::imagined(&request, &connection, &table.settings)))
    }
}

/// ingress-nginx also skips a target that equals the path. But it adds the paths `PATH/` and `/` with
/// the same annotations, and the target does not equal those.
fn is_own_target(route: &Route) -> bool {
    route.policy.redirects.rewrite.is_some() && route.pattern.is_none() && &*route.path != "/"
}

/// Tries a few long paths on the route's expression, and returns one that hits the step limit.
fn past_step_limit(host: IngressHost, route: &Route) -> Option<String> {
    let (pattern, start) = (route.pattern.as_ref()?, path_to(host, route));
    let mut paths = [32, 256, 2048]
        .into_iter()
        .flat_map(|length| ["a", "1", "a/"].map(|unit| format!("{start}{}!", unit.repeat(length))));
    paths.find(|path| pattern.captures(path.as_bytes()).is_err())
}
