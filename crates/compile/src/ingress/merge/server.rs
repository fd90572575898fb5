//! Applies a host's `server-snippet` to its routes, and builds a route for each `location` block.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Name, Severity};
use lodesman_route::{
    Route, Source,
    table::{Host, HostRules, Locations, Matcher, NginxRules},
};

use super::Merger;
use crate::{
    ingress::{
        compiler::Compiled,
        policy::{IngressPolicy, block::Block},
        settings::IngressSettings,
    },
    shared::report::DiagnosticExt,
};

impl Merger<'_> {
    /// The route that stands for nginx's `server` level. As in ingress-nginx, the oldest snippet
    /// wins.
    pub(super) fn server<'i>(
        &mut self,
        ingresses: impl Iterator<Item = &'i Compiled>,
    ) -> Option<Arc<Route>> {
        let mut snippets =
            ingresses.filter_map(|each| Some((each, each.policy.blocks.server.as_ref()?)));
        let own = snippets.next();
        for (ingress, block) in snippets {
            if let Some((owner, _)) = own.filter(|(_, in_force)| in_force.id != block.id) {
                let message = format!(
                    "for {}, the snippet of the older Ingress {} is in force instead",
                    self.name, owner.object.key
                );
                let field = FieldPath::annotation(format!("{}/server-snippet", self.prefix));
                self.report(Severity::Warning, ingress, field, message).ignored_upstream_too();
            }
        }
        let global = self.settings.snippets.server.as_ref();
        let mut blocks = own.map(|(_, block)| block).into_iter().chain(global).peekable();
        let http = self.settings.snippets.http.as_ref();
        if blocks.peek().is_none() && http.is_none() {
            return None;
        }
        let mut policy = server_level(self.settings);
        policy.guards_other_spellings =
            own.is_none_or(|(owner, _)| owner.policy.guards_other_spellings);
        blocks.for_each(|block| block.apply_to(&mut policy));
        http.inspect(|http| policy.inherit(http));
        let source = own.map(|(owner, _)| owner.source.clone());
        Some(Arc::new(snippet_route(source, self.name, "server".into(), &policy)))
    }
}

/// The host of a `server` in the `http-snippet`. Without a `block`, it answers 503.
pub(crate) fn standalone_host(
    name: &Name,
    block: Option<&Block>,
    settings: &IngressSettings,
) -> Host {
    let mut policy = server_level(settings);
    block.inspect(|block| block.apply_to(&mut policy));
    settings.snippets.http.as_ref().inspect(|http| policy.inherit(http));
    // Unlike other requests that no Ingress claims, these are logged by default.
    policy.response.logs.get_or_insert(settings.response.logs.unwrap_or(true));
    // This takes the paths that no `location` does, so that the server's `deny` applies to them.
    policy.blocks.locations.push((Matcher::Prefix("".into()), Arc::default()));
    let server = Some(Arc::new(snippet_route(None, name, "server".into(), &policy)));
    let host = Host::new(HostRules::Nginx(NginxRules { server, ..NginxRules::default() }));
    Host { closed_by: block.is_none().then(|| "http-snippet".into()), ..host }
}

/// The policy of a `server` before its own directives.
fn server_level(settings: &IngressSettings) -> IngressPolicy {
    let variables = settings.policy.variables.clone();
    let mut policy = IngressPolicy { variables, ..IngressPolicy::default() };
    *policy.redirects = settings.policy.redirects.none();
    settings.snippets.http_settings.iter().for_each(|setting| setting.apply_to(&mut policy));
    policy
}

/// Makes the route inherit from `server`, and builds the locations inside it.
pub(super) fn furnish(route: &mut Arc<Route>, policy: &IngressPolicy, server: Option<&Arc<Route>>) {
    if server.is_none() && policy.blocks.locations.is_empty() {
        return;
    }
    let route = Arc::make_mut(route);
    if let Some(server) = server {
        Arc::make_mut(&mut route.policy).inherit(&server.policy);
    }
    route.locations = locations_within(route, policy);
}

/// A route that stands for one level of a snippet, and leads to no backend.
fn snippet_route(source: Option<Source>, host: &Name, path: Name, policy: &IngressPolicy) -> Route {
    let route = Route::new(source, host.clone(), path, false, policy.runtime.clone());
    let locations = locations_within(&route, policy);
    Route { is_snippet: true, is_default_backend: true, locations, ..route }
}

/// The `location` blocks that `policy` declares, as routes that inherit from `outer`.
fn locations_within(outer: &Route, policy: &IngressPolicy) -> Option<Locations> {
    let declared = Some(&policy.blocks.locations).filter(|declared| !declared.is_empty())?;
    let around = IngressPolicy { runtime: outer.policy.clone(), ..policy.clone() };
    let location = |(matcher, block): &(Matcher, Arc<Block>)| {
        let (path, inner) = (format!("location {matcher}").into(), around.for_location(block));
        (matcher.clone(), Arc::new(snippet_route(outer.source.clone(), &outer.host, path, &inner)))
    };
    Some(Locations(declared.iter().map(location).collect()))
}
