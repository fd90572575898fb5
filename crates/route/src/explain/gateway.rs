//! Explains a request that arrives at a Gateway: its listener, its rule, and each backend's share.

mod filters;
mod rules;

use super::{CLOSED, ExplainedListener, Explanation, Outcome, Share, candidates, revisions};
use crate::{
    balance::deck::Dealer,
    decide::{Decision, address, choose::choose, decide},
    listener_id::ListenerProtocol,
    request::RequestHead,
    scope::Scope,
    split::{Draw, Member},
    table::{
        RouteTable,
        handshake::Handshake,
        host::Host,
        route::Route,
        servers::{Server, ServerSet, ServerTls},
        sides::Side,
    },
};

/// `None` if the Ingresses serve the request.
pub(super) fn explain(table: &RouteTable, request: &RequestHead) -> Option<Explanation> {
    let (connection, name) = (request.connection, request.host().unwrap_or_default());
    let path = address(request).map(|(_, path)| path).unwrap_or_default();
    let Side::Gateway(set, server) = table.side_of_request(request, &name, &path) else {
        return None;
    };
    let explanation = if connection.listener.protocol == ListenerProtocol::Tcp {
        match set.stream().filter(|_| !table.blocks(connection)) {
            Some(route) => relay(request, route, "TCP"),
            None => closed(table, request, server),
        }
    } else if connection.is_secure {
        match table.handshake(Some(&name), connection) {
            Handshake::Own(_) => serve(table, request, server),
            Handshake::Relay(route, Some(_)) => relay(request, &route, "TCP"),
            Handshake::Relay(route, None) => relay(request, &route, "TLS passthrough"),
            _ => closed(table, request, server),
        }
    } else {
        serve(table, request, server)
    };
    Some(Explanation { listener: describe_listener(set, server), ..explanation })
}

/// Whether a Gateway shares the request's port, and neither it nor an Ingress has the host.
pub(super) fn is_unclaimed(table: &RouteTable, request: &RequestHead) -> bool {
    let has_rules = |host: &Host| host.routes().any(|route| route.source.is_some());
    table.listener(request.connection.listener).is_some_and(|it| it.servers.is_some())
        && request.host().is_some_and(|name| !table.hosts_for(&name).any(has_rules))
}

fn describe_listener(set: &ServerSet, server: Option<&Server>) -> Option<ExplainedListener> {
    let any = server.or_else(|| set.servers.values().next().map(|it| &**it))?;
    let clients = server.and_then(|server| server.termination()?.clients.as_ref());
    Some(ExplainedListener {
        gateway: any.gateway.clone(),
        name: server.map(|server| server.name.clone()),
        hostname: server.map(|server| server.hostname.clone()).unwrap_or_default(),
        port: set.public_port,
        needs_client_certificate: clients.is_some_and(|auth| auth.insists()),
    })
}

fn serve(table: &RouteTable, request: &RequestHead, server: Option<&Server>) -> Explanation {
    let Decision { route, visit, reply, .. } = decide(table, request);
    let (winner, candidates) =
        server.map(|server| rules::compare(server, request, route)).unwrap_or_default();
    let route = route.map(|route| &**route);
    let scope = Scope { request, route, member: None, visit: visit.as_deref() };
    let own_filters = route.and_then(|route| route.policy.filters.as_deref());
    // The proxy also copies a request that it redirects, or that no backend can take.
    let is_copied = reply.as_ref().is_none_or(|reply| reply.location.is_some());
    let calls = own_filters.filter(|_| is_copied).map(filters::mirrors).unwrap_or_default();
    let (shares, outcome) = match (route, reply) {
        (_, Some(reply)) => (Vec::new(), Outcome::from(reply)),
        (Some(route), None) => divide(route, &scope, |index| send(table, route, &scope, index)),
        (None, None) => (Vec::new(), outcome_of(table, &scope)),
    };
    let filters = own_filters.map(filters::describe).unwrap_or_default();
    Explanation { route: winner, candidates, filters, shares, calls, ..Explanation::of(outcome) }
}

/// What `choose` does with the requests that are dealt to the member at `index`.
fn send(table: &RouteTable, route: &Route, scope: &Scope, index: Option<usize>) -> Outcome {
    let mut route = route.clone();
    if let Some(index) = index {
        route.traffic.otherwise = Draw::only(&route.traffic.members, index);
    }
    outcome_of(table, &Scope { route: Some(&route), ..*scope })
}

fn outcome_of(table: &RouteTable, scope: &Scope) -> Outcome {
    let forward = match choose(table, scope, &mut Dealer::new(0)) {
        Ok(forward) => forward,
        Err(reply) => return reply.into(),
    };
    let member = scope.route.and_then(|route| route.member(forward.member));
    Outcome::forward(&forward, scope.request, Scope { member, ..*scope }.rewritten_host())
}

/// The members' shares, and the outcome of the largest. A member that cannot serve keeps its share,
/// so a share with another outcome says so. `outcome` is given `None` if no member has a weight.
fn divide(
    route: &Route,
    scope: &Scope,
    outcome: impl Fn(Option<usize>) -> Outcome,
) -> (Vec<Share>, Outcome) {
    let weights = &route.traffic.otherwise.weights;
    let total = weights.iter().sum::<u64>().max(1);
    let largest =
        (0..weights.len()).rev().filter(|&it| weights[it] > 0).max_by_key(|&it| weights[it]);
    let main = outcome(largest);
    let share = |(index, (member, &weight)): (usize, (&Member, &u64))| {
        let note = (weight == 0).then(|| "its weight is 0".into());
        let own = member.filters.as_deref();
        let whole = Share {
            filters: own
                .map(|it| [filters::describe(it), filters::mirrors(it)].concat())
                .unwrap_or_default(),
            outcome: (weight > 0).then(|| outcome(Some(index))).filter(|own| *own != main),
            ..Share::of(member, scope, weight as f64 * 100.0 / total as f64, note)
        };
        match member.backend.has_canaries() && scope.route.is_some() {
            true => revisions::divide(whole, route, member, scope),
            false => vec![whole],
        }
    };
    let members = route.traffic.members.iter().zip(weights);
    (members.enumerate().flat_map(share).collect(), main)
}

/// A TLS or TCP route passes the connection on without reading the request.
fn relay(request: &RequestHead, route: &Route, protocol: &str) -> Explanation {
    let outcome = |index: Option<usize>| {
        let cause = match index.and_then(|index| route.member(index)) {
            Some(member) if member.takes_streams() => {
                let (target, protocol) = (request.target_text().into(), protocol.into());
                return Outcome::Forward { target, protocol, host: None };
            }
            Some(Member { fault: Some(fault), .. }) => fault.to_string(),
            Some(member) => format!("the Service {} has no ready endpoint", member.backend.service),
            None => "the route has no backend with a weight above 0".into(),
        };
        closing(&cause)
    };
    let scope = Scope { request, route: None, member: None, visit: None };
    let (shares, outcome) = divide(route, &scope, outcome);
    Explanation {
        route: Some(candidates::describe_stream(route)),
        shares,
        ..Explanation::of(outcome)
    }
}

fn closed(table: &RouteTable, request: &RequestHead, server: Option<&Server>) -> Explanation {
    let is_tcp = request.connection.listener.protocol == ListenerProtocol::Tcp;
    let cause = match server.map(|server| &server.tls) {
        None => "no listener has this host",
        Some(ServerTls::Https(_)) => "the listener has no usable certificate",
        Some(ServerTls::Refused) => "the listener is invalid",
        Some(_) if table.blocks(request.connection) => "`block-cidrs` holds the client's address",
        Some(_) if is_tcp => "the listener has no TCPRoute",
        Some(_) => "no TLSRoute of the listener has this host",
    };
    Explanation::of(closing(cause))
}

fn closing(cause: &str) -> Outcome {
    let reason = format!("{cause}, so the connection is closed");
    Outcome::Reply { status: CLOSED, location: None, reason }
}
