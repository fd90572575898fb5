//! Finds the route for a request, or an answer that needs no backend.
//!
//! [`decide`] picks the host, runs its rules and any rewrites, and refuses paths that could slip
//! past a guard. The proxy then asks the route's guards, and calls `choose`. The requests that a
//! Gateway serves take the shorter way in `servers`.

pub(crate) mod choose;
mod client_certificates;
pub(crate) mod lookalikes;
mod servers;
pub(crate) mod streams;

use std::{borrow::Cow, sync::Arc};

use http::{Method, StatusCode};

use self::lookalikes::Lookalike;
use crate::{
    apply::script::{Flow, run_script},
    budget::Budget,
    path,
    policy::client_certificates::ClientAuth,
    reply::{Cause, Reply},
    request::RequestHead,
    scope::Scope,
    table::{
        RouteTable,
        host::Host,
        route::{Route, locations::Found},
        sides::Side,
    },
    visit::Visit,
};

/// How often a rewrite may start the search for a route again. The limit is nginx's.
const REWRITE_LIMIT: usize = 10;

/// What [`decide`] found for a request.
#[derive(Debug)]
pub struct Decision<'t> {
    /// `None` when the request is refused before a route is found.
    pub route: Option<&'t Arc<Route>>,
    pub visit: Option<Box<Visit>>,
    /// The proxy's own answer. Without one, the request goes on to its guards, and then to
    /// `choose`.
    pub reply: Option<Reply>,
    /// Set when the backend is to be told of the client's certificate.
    pub client_auth: Option<&'t Arc<ClientAuth>>,
    /// Other routes whose guards the request has to pass too.
    pub lookalikes: Vec<Lookalike>,
}

/// One request's way through the rules of its host.
struct Walk<'t, 'r> {
    host: &'t Host,
    request: &'r RequestHead<'r>,
    /// The path as it was before any rule ran. After that, the visit has the current path.
    start: &'r [u8],
    route: Option<&'t Arc<Route>>,
    visit: Option<Box<Visit>>,
}

pub fn decide<'t>(table: &'t RouteTable, request: &RequestHead) -> Decision<'t> {
    let budget = Budget::open();
    let mut decision = walk(table, request);
    // If any search was cut short, we may have missed a rule with a guard. So the request is
    // refused.
    if let Err(limit) = budget.check() {
        decision.reply = Some(limit.into());
    }
    decision
}

fn walk<'t>(table: &'t RouteTable, request: &RequestHead) -> Decision<'t> {
    let (name, path) = match address(request) {
        Ok(address) => address,
        Err(reply) => return Decision::refusal(reply),
    };
    match table.side_of_request(request, &name, &path) {
        Side::Ingresses if *request.method == Method::TRACE => {
            return Decision::refusal(Reply::method_not_proxied());
        }
        Side::Ingresses => {}
        Side::Gateway(set, server) => {
            return servers::decide(table, (set, server), request, &name, &path);
        }
        Side::Gone => return Decision::refusal(Reply::listener_is_gone()),
    }
    let (host, blocks) = match table.host_on(request.connection, &name) {
        Ok(Some(host)) => (host, &table.settings.blocks),
        Ok(None) => return Decision::refusal(Reply::listener_is_gone()),
        Err(limit) => return Decision::refusal(limit.into()),
    };
    if let Some(main) = &host.twin_of {
        let reply = blocks.by_header(request);
        return Decision::refusal(reply.unwrap_or_else(|| Reply::to_twin(table, request, main)));
    }
    let by_host = as_read_by(host, request);
    let request = by_host.as_ref().unwrap_or(request);
    let mut walk = Walk { host, request, start: &path, route: None, visit: None };
    if let Err(reply) = walk.enter(table, &name) {
        return Decision { route: walk.route, ..Decision::refusal(reply) };
    }
    // A visit exists this early only if the request was sent to the error page for bad client
    // certificates. The client's own path then no longer matters.
    let is_diverted = walk.visit.is_some();
    let outcome = walk.run();
    let reply = (blocks.by_header(request))
        .or_else(|| walk.compare_readings(&outcome).err())
        .or(outcome.err())
        .or_else(|| walk.https_redirect(table, &name))
        .or_else(|| blocks.by_address(request));
    let client_auth = host.handshake.client_auth.as_ref();
    let (reply, lookalikes) = match walk.refuse_plain_http(reply) {
        None if !is_diverted => {
            walk.lookalikes().map_or_else(|reply| (Some(reply), Vec::new()), |found| (None, found))
        }
        reply => (reply, Vec::new()),
    };
    Decision { route: walk.route, visit: walk.visit, reply, client_auth, lookalikes }
}

/// The request as the host's rules read it, if its `server-snippet` has `underscores_in_headers`.
#[inline]
fn as_read_by<'r>(host: &Host, request: &RequestHead<'r>) -> Option<RequestHead<'r>> {
    let allows_underscores = host.nginx()?.server.as_ref()?.policy.headers.allows_underscores?;
    let mut request = *request;
    request.provenance.allows_underscores = allows_underscores;
    Some(request)
}

impl Decision<'_> {
    fn refusal(reply: Reply) -> Self {
        Self {
            route: None,
            visit: None,
            reply: Some(reply),
            client_auth: None,
            lookalikes: Vec::new(),
        }
    }
}

/// The host's name and the normalised path.
pub(crate) fn address<'r>(
    request: &RequestHead<'r>,
) -> Result<(Cow<'r, str>, Cow<'r, [u8]>), Reply> {
    if *request.method == Method::CONNECT {
        return Err(Reply::method_not_proxied());
    }
    let bad_request = |reason| Reply::new(StatusCode::BAD_REQUEST, reason);
    let name = request.host().ok_or_else(|| bad_request("the host is malformed"))?;
    let path = path::normalise(request.target.path())
        .ok_or_else(|| bad_request("the path has a bad escape, or climbs above the root"))?;
    Ok((name, path))
}

impl<'t> Walk<'t, '_> {
    /// nginx's order: the host's rules, then those of each route that the path leads to.
    fn run(&mut self) -> Result<(), Reply> {
        if self.host.closed_by.is_none() {
            self.run_host_rules()?;
        }
        for _ in 0..=REWRITE_LIMIT {
            let found = self.host.find(self.request, self.path())?.ok_or_else(Reply::not_found)?;
            self.route = Some(found.route);
            self.check_route(found.route)?;
            // A visit may hold captures and an `if` of an earlier level, which this route replaces.
            let has_rules = found.route.has_rules || self.visit.is_some();
            if !has_rules || !self.run_route_rules(found)?.has_new_path {
                return Ok(());
            }
        }
        Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, "the rewrite rules go round in a circle")
            .because(Cause::RuleLimit))
    }

    fn run_host_rules(&mut self) -> Result<(), Reply> {
        let Some(rules) = self.host.nginx() else { return Ok(()) };
        if let Some(server) = rules.server.as_ref().filter(|server| server.has_rules) {
            self.route = Some(server);
            let visit = self.visit.get_or_insert_with(|| Visit::new(self.start));
            if run_script(&server.policy.snippets.script, self.request, server, visit)?.has_stopped
            {
                return Ok(());
            }
        }
        if let Some(route) = rules.app_root.as_ref().filter(|_| self.path() == b"/")
            && let Some(target) = &route.policy.redirects.app_root
        {
            self.route = Some(route);
            let scope = self.scope();
            return Err(Reply::redirect(
                &scope,
                StatusCode::FOUND,
                target.url(&scope),
                "`app-root` is set",
            ));
        }
        Ok(())
    }

    /// Gives the answers that come before the route's rewrite rules: for a probe, a closed route or
    /// a CORS preflight.
    fn check_route(&self, route: &Route) -> Result<(), Reply> {
        if route.host.is_empty()
            && route.path.len() == 1
            && self.path() == b"/healthz"
            && self.host.nginx().is_some()
        {
            return Err(
                Reply::new(StatusCode::OK, "load balancers probe this path").because(Cause::Probe)
            );
        }
        if let Some(guard) = self.host.closed_by.as_ref().or(route.policy.closed_by.as_ref()) {
            let reason = format!("the route is closed, because `{guard}` cannot be honoured");
            return Err(
                Reply::new(StatusCode::SERVICE_UNAVAILABLE, reason).because(Cause::ClosedRoute)
            );
        }
        route.policy.cors.preflight(self.request).map_or(Ok(()), Err)
    }

    fn run_route_rules(&mut self, found: Found<'t>) -> Result<Flow, Reply> {
        let (route, request) = (&**found.route, self.request);
        let visit = self.visit.get_or_insert_with(|| Visit::new(self.start));
        visit.branch = None;
        if route.policy.snippets.is_internal
            && !visit.is_internal
            && !request.provenance.is_internal
        {
            return Err(Reply::new(StatusCode::NOT_FOUND, "the location is internal"));
        }
        if route.policy.access.refuses_method(request) {
            return Err(Reply::new(StatusCode::FORBIDDEN, "`limit_except` refuses the method"));
        }
        match found.pattern {
            Some(pattern) => drop(visit.search(pattern, visit.path.clone())?),
            None if route.pattern.is_none() && !route.is_snippet && self.host.has_regex_paths() => {
                visit.set_captures(Vec::new(), Default::default());
            }
            None => route.capture_path(visit)?,
        }
        let script = &route.policy.snippets.script;
        let flow = run_script(script, request, route, visit)?;
        if flow.has_stopped {
            return Ok(flow);
        }
        if let Some((target, status, reason)) = route.policy.redirects.fixed() {
            let scope = self.scope();
            return Err(Reply::redirect(&scope, status, target.url(&scope), reason));
        }
        let Some(rewrite) = route.rewrite() else { return Ok(flow) };
        // A snippet may have changed the path, or run an expression of its own.
        if let Some(pattern) = &route.rewrite_pattern
            && !visit.search(pattern, visit.path.clone())?
        {
            return Ok(flow);
        }
        if rewrite.is_redirect {
            let (scope, reason) = (self.scope(), "`rewrite-target` is a URL");
            return Err(Reply::redirect(
                &scope,
                StatusCode::FOUND,
                rewrite.location(&scope),
                reason,
            ));
        }
        visit.rewrite(rewrite, request, route)?;
        Ok(Flow::default())
    }

    /// Refuses a path that leads to different guards depending on how it is read, such as
    /// `/admin/../public`. The backend gets the raw path, and may not normalise it as we do.
    fn compare_readings(&self, outcome: &Result<(), Reply>) -> Result<(), Reply> {
        let raw = self.request.target.path();
        if !self.host.has_guards || self.start == raw && !path::has_separators(raw) {
            return Ok(());
        }
        let refusal = Reply::two_readings;
        let guards =
            |walk: &Walk| walk.route.map(|route| (route.policy.guards, route.is_acme_challenge()));
        // An ACME challenge needs no client certificate, so no reading of its path may lead
        // elsewhere.
        let is_spared = self.route.is_some_and(|route| route.is_acme_challenge());
        for reading in path::readings(raw).ok_or_else(refusal)? {
            // A reading that is decoded twice is not refused here. `lookalikes` applies its guards
            // instead.
            if reading.path == self.start || reading.is_decoded_again() && !is_spared {
                continue;
            }
            let mut other = Walk { start: &reading.path, route: None, visit: None, ..*self };
            let is_refused = other.run().is_err_and(|reply| reply.status.as_u16() >= 400);
            // `/login;jsessionid=1` is an honest path, and harmless if `/login` has no guard.
            let is_open = other.route.is_none_or(|route| !route.policy.is_guarded());
            if reading.is_cleaned && is_open && !is_spared {
                continue;
            }
            if guards(&other) != guards(self) || is_refused && outcome.is_ok() {
                return Err(refusal());
            }
        }
        Ok(())
    }

    fn https_redirect(&self, table: &RouteTable, name: &str) -> Option<Reply> {
        let (request, route) = (self.request, self.route?);
        let asked = &route.policy.redirects;
        let redirects = (asked.forces_https || asked.to_https && table.has_tls(self.host, name))
            && request.public_scheme() == "http"
            && !table.settings.plain_paths.iter().any(|start| route.path.starts_with(start));
        redirects.then(|| {
            let target = request.target_text();
            let trimmed = target.strip_suffix('/').filter(|_| !asked.keeps_trailing_slash);
            let host = request.public_host().unwrap_or_default();
            let port = asked.name_the_port.then(|| format!(":{}", table.https_port));
            let location =
                format!("https://{host}{}{}", port.unwrap_or_default(), trimmed.unwrap_or(&target));
            let status = table.settings.redirect_status;
            Reply::redirect(&self.scope(), status, location, "the route is served over HTTPS")
        })
    }

    fn path(&self) -> &[u8] {
        self.visit.as_ref().map_or(self.start, |visit| &visit.path)
    }

    fn scope(&self) -> Scope<'_> {
        let route = self.route.map(|route| &**route);
        Scope { request: self.request, route, member: None, visit: self.visit.as_deref() }
    }
}

impl Reply {
    fn listener_is_gone() -> Self {
        let reason = "the connection was made to a listener that no longer exists";
        Self::new(StatusCode::MISDIRECTED_REQUEST, reason)
    }

    fn method_not_proxied() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "TRACE and CONNECT are not proxied")
    }

    /// From a `www` twin to its host. It keeps the port that the client used, not the listener's.
    pub(crate) fn to_twin(table: &RouteTable, request: &RequestHead, host: &str) -> Self {
        let authority = std::str::from_utf8(request.public_authority()).unwrap_or_default();
        let named = authority.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let scheme = request.public_scheme();
        let usual = if scheme.eq_ignore_ascii_case("https") { 443 } else { 80 };
        let port = named.or_else(|| request.forwarded_port().filter(|port| *port != usual));
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let target = request.target_text();
        let target = target.strip_suffix('/').unwrap_or(&target);
        let location = format!("{scheme}://{host}{port}{target}");
        let reply = Self::new(table.settings.redirect_status, "`from-to-www-redirect` is set");
        Self { location: Some(location), ..reply }
    }
}
