//! Caches the TLS clients for servers that are verified by name: ExternalNames, auth servers,
//! mirrors, and pods that the system's authorities vouch for. Each worker keeps its own, so that TLS sessions can be resumed.

use std::{cell::RefCell, io, rc::Rc};

use foldhash::HashMap;
use lodesman_route::{
    BackendProtocol, Member, Name, TlsClient, TlsProfile,
    policy::backend_handshake::BackendHandshake,
};

use super::failure::Cause;
use crate::{request::RequestContext, worker::Worker};

/// The cache is emptied at this size, since under a wildcard rule `$host` can take any number of
/// values.
const LIMIT: usize = 256;

type Clients = HashMap<(u64, Name), Rc<TlsClient>>;

pub(super) fn client(
    worker: &Worker,
    profile: &TlsProfile,
    host: &Name,
) -> Result<Rc<TlsClient>, Cause> {
    Ok(cached(worker, profile, host)?)
}

fn cached(worker: &Worker, profile: &TlsProfile, host: &Name) -> io::Result<Rc<TlsClient>> {
    cached_as((profile.id, host.clone()), || {
        profile.client(host, &worker.shared.authorities).map_err(io::Error::other)
    })
}

fn cached_as(
    key: (u64, Name),
    make: impl FnOnce() -> io::Result<TlsClient>,
) -> io::Result<Rc<TlsClient>> {
    thread_local!(static CLIENTS: RefCell<Clients> = RefCell::default());
    CLIENTS.with_borrow_mut(|clients| {
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if clients.len() >= LIMIT {
            clients.clear();
        }
        Ok(clients.entry(key).or_insert(Rc::new(make()?)).clone())
    })
}

/// The client for the chosen Service, if it is verified by name or a snippet changes its handshake.
#[inline]
pub(super) fn of_backend(
    context: &RequestContext,
    protocol: BackendProtocol,
) -> Result<Option<Rc<TlsClient>>, Cause> {
    if !protocol.is_secure() {
        return Ok(None);
    }
    let Some(member) = context.chosen() else { return Ok(None) };
    let by_name = of_member(&context.client.worker, member)?;
    match context.policy().map(|policy| &*policy.backend_handshake).filter(|it| !it.is_empty()) {
        Some(changes) => Ok(Some(adjusted(context, member, by_name.as_deref(), changes)?)),
        None => Ok(by_name),
    }
}

fn adjusted(
    context: &RequestContext,
    member: &Member,
    by_name: Option<&TlsClient>,
    changes: &BackendHandshake,
) -> io::Result<Rc<TlsClient>> {
    let usual = by_name.or_else(|| member.tls.as_ref()?.client.as_deref());
    let mut options = usual.map(|client| client.options.clone()).unwrap_or_default();
    changes.adjust(&mut options, &context.scope(&context.routed_head()), by_name.is_some());
    cached_as((options.id(), "".into()), || TlsClient::new(options).map_err(io::Error::other))
}

/// With `None`, the member's own client is the one to use.
pub(crate) fn of_member(worker: &Worker, member: &Member) -> io::Result<Option<Rc<TlsClient>>> {
    let Some(tls) = &member.tls else { return Ok(None) };
    if let Some((profile, name)) = &tls.named {
        return cached(worker, profile, name).map(Some);
    }
    let outside = tls.outside.as_ref().zip(member.backend.outside_name());
    outside.map(|(profile, name)| cached(worker, profile, &name)).transpose()
}
