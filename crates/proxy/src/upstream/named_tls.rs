//! Caches the TLS clients for servers that are verified by name: ExternalNames, auth servers,
//! mirrors, and pods that the system's authorities vouch for. Each worker keeps its own, so that TLS sessions can be resumed.

use std::{cell::RefCell, io, rc::Rc};

use foldhash::HashMap;
use lodesman_route::{BackendProtocol, Member, Name, TlsClient, TlsProfile};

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
    thread_local!(static CLIENTS: RefCell<Clients> = RefCell::default());
    CLIENTS.with_borrow_mut(|clients| {
        let key = (profile.id, host.clone());
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        if clients.len() >= LIMIT {
            clients.clear();
        }
        let client = profile.client(host, &worker.shared.authorities).map_err(io::Error::other)?;
        Ok(clients.entry(key).or_insert(Rc::new(client)).clone())
    })
}

/// The client for the chosen Service, if it is verified by name.
#[inline]
pub(super) fn of_backend(
    context: &RequestContext,
    protocol: BackendProtocol,
) -> Result<Option<Rc<TlsClient>>, Cause> {
    if !protocol.is_secure() {
        return Ok(None);
    }
    context.chosen().map_or(Ok(None), |member| Ok(of_member(&context.client.worker, member)?))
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
