//! Finds the route for a request that a Gateway serves.
//!
//! The request's host picks one listener, and only that listener's routes count. They are tried from
//! the most specific host name to the least, until a rule matches.

use std::sync::Arc;

use http::StatusCode;

use super::Decision;
use crate::{
    apply::filters,
    budget::StepLimit,
    connection::Connection,
    path,
    policy::client_certificates::ClientAuth,
    reply::Reply,
    request::RequestHead,
    table::{
        RouteTable,
        route::Route,
        servers::{Server, ServerSet, ServerTls},
    },
};

/// `server` is the listener of `set` that matches `name` best. `path` is normalised.
pub(super) fn decide<'t>(
    table: &'t RouteTable,
    (set, server): (&'t ServerSet, Option<&'t Server>),
    request: &RequestHead,
    name: &str,
    path: &[u8],
) -> Decision<'t> {
    // A shared port may have gained its Gateway after the connection was made.
    request.connection.gateway_port.set(Some(set.public_port));
    let blocks = &table.settings.blocks;
    let found = || {
        if let Some(reply) = blocks.by_header(request).or_else(|| blocks.by_address(request)) {
            return Err(reply);
        }
        let server =
            server.ok_or_else(|| Reply::new(StatusCode::NOT_FOUND, "no listener has this host"))?;
        let client_auth = check_handshake(set, server, name, request.connection)?;
        let route = find(server, request, name, path)?.ok_or_else(|| {
            Reply::new(StatusCode::NOT_FOUND, "no route of the listener matches the request")
        })?;
        compare_readings(server, request, name, path, route)?;
        Ok((route, client_auth))
    };
    let (route, client_auth) = match found() {
        Ok(found) => found,
        Err(reply) => return Decision::refusal(reply),
    };
    let (visit, reply) = match filters::answer(route, request, path) {
        Ok(visit) => {
            let leads_elsewhere = |literal: &[u8]| {
                let other = server.and_then(|it| find(it, request, name, literal).ok()?);
                other.is_none_or(|other| !Arc::ptr_eq(other, route))
            };
            (visit.or_else(|| filters::disambiguate(request, path, leads_elsewhere)), None)
        }
        Err(reply) => (None, Some(reply)),
    };
    Decision { route: Some(route), visit, reply, client_auth, lookalikes: Vec::new() }
}

#[inline]
fn find<'t>(
    server: &'t Server,
    request: &RequestHead,
    name: &str,
    path: &[u8],
) -> Result<Option<&'t Arc<Route>>, StepLimit> {
    for host in server.hosts.matches(name) {
        if let Some(found) = host.find(request, path)? {
            return Ok(Some(found.route));
        }
    }
    Ok(None)
}

/// Answers 421 if the connection's handshake does not suit the listener, so that the client makes a
/// new one. Otherwise it gives what the listener asks of clients' certificates.
///
/// This is checked for each request, because a listener may change while a connection is open.
fn check_handshake<'t>(
    set: &ServerSet,
    server: &'t Server,
    name: &str,
    connection: &Connection,
) -> Result<Option<&'t Arc<ClientAuth>>, Reply> {
    if !connection.is_secure {
        return Ok(None);
    }
    let misdirected = |reason| Err(Reply::new(StatusCode::MISDIRECTED_REQUEST, reason));
    let ServerTls::Https(termination) = &server.tls else {
        return misdirected("the host's listener does not serve HTTPS");
    };
    // `explain` makes no handshake.
    let Some(session) = &connection.tls else { return Ok(None) };
    let server_name = session.server_name.as_deref().unwrap_or_default();
    let is_same_listener =
        || set.servers.best(server_name).is_some_and(|it| std::ptr::eq(&**it, server));
    if session.is_by_gateway && server_name != name && !is_same_listener() {
        return misdirected("the handshake was made for another listener");
    }
    match &termination.clients {
        Some(auth) if !auth.is_met_by(session) => {
            misdirected("the handshake showed no client certificate that the listener trusts")
        }
        auth => Ok(auth.as_ref()),
    }
}

/// A rule fails closed when one of its filters cannot be honoured, and that filter may have been a
/// guard. The backend gets the raw path, so `/admin/../public` must not get around such a rule.
#[inline]
fn compare_readings(
    server: &Server,
    request: &RequestHead,
    name: &str,
    path: &[u8],
    own: &Arc<Route>,
) -> Result<(), Reply> {
    let raw = request.target.path();
    if path == raw && !path::has_separators(raw)
        || own.policy.fault.is_some()
        || !server.hosts.matches(name).any(|host| host.has_guards)
    {
        return Ok(());
    }
    for reading in path::readings(raw).ok_or_else(Reply::two_readings)? {
        if find(server, request, name, &reading.path)?.is_some_and(|it| it.policy.fault.is_some()) {
            return Err(Reply::two_readings());
        }
    }
    Ok(())
}
