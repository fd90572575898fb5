//! Caches the TLS clients for servers that are verified by name: ExternalNames, auth servers and
//! mirrors. Each worker keeps its own, so that TLS sessions can be resumed.

use std::{cell::RefCell, io, rc::Rc};

use foldhash::HashMap;
use lodesman_route::{BackendProtocol, Name, TlsClient, TlsProfile};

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

/// The client for the chosen Service, if that is an ExternalName which is to be verified.
#[inline]
pub(super) fn of_backend(
    context: &RequestContext,
    protocol: BackendProtocol,
) -> Result<Option<Rc<TlsClient>>, Cause> {
    if !protocol.is_secure() {
        return Ok(None);
    }
    let name = context.chosen().and_then(|member| member.backend.outside_name());
    let profile = context.chosen().and_then(|member| member.tls.as_ref()?.outside.as_ref());
    profile
        .zip(name)
        .map(|(profile, name)| client(&context.client.worker, profile, &name))
        .transpose()
}
