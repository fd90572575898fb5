//! Opens new connections to endpoints, and reports those that cannot be reached so that the
//! backend's rotation avoids them for a while.

use std::{
    io::{self, ErrorKind},
    sync::Arc,
    time::{Duration, Instant},
};

use lodesman_route::{Backend, Endpoint, Endpoints, Fault, Name, Rotation, TlsClient};
use rustix::io::Errno;
use tokio::{net::TcpStream, time::timeout};

use super::{Target, failure::Cause};
use crate::{dns::Resolved, pool::PoolKey, tls, transport::Transport, worker::Worker};

/// A connect that is given up after this long counts as failed. Clients often leave before the
/// connect timeout, and a pod that the network has lost would then never be set aside.
const SUSPICIOUS_WAIT: Duration = Duration::from_millis(500);

/// Sets its endpoint aside when it is dropped, if the connect has failed or was given up.
struct Connecting<'a> {
    endpoint: &'a Endpoint,
    rotation: &'a Rotation,
    /// `None` once the connect has ended.
    began: Option<Instant>,
    fault: Option<Fault>,
}

pub(super) async fn dial(target: &Target<'_>) -> Result<Transport, Cause> {
    let Target { worker, protocol, .. } = *target;
    let dialling = async {
        let socket = connect(worker, target.endpoint, target.rotation).await?;
        socket.set_nodelay(true)?;
        match target.tls_client() {
            Some(client) => tls::connect(client, socket, protocol.is_http2()).await,
            None => Ok(Transport::Plain(socket)),
        }
    };
    let transport = timeout(target.deadline.cap(target.timeouts.connect), dialling)
        .await
        .map_err(|_| Cause::Timeout("connecting"))??;
    target.connected.set(Some(Instant::now()));
    Ok(transport)
}

/// A failure sets the endpoint aside in `rotation`. A name must have been resolved before.
pub(crate) async fn connect(
    worker: &Worker,
    endpoint: &Endpoint,
    rotation: &Rotation,
) -> io::Result<TcpStream> {
    let Endpoint::Address(address) = endpoint else { return Err(ErrorKind::InvalidInput.into()) };
    let mut connecting =
        Connecting { endpoint, rotation, began: Some(Instant::now()), fault: None };
    let mut outcome = TcpStream::connect(address).await;
    if outcome.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::MFILE)) {
        worker.pool.close_idle();
        outcome = TcpStream::connect(address).await;
    }
    (connecting.began, connecting.fault) = (None, outcome.as_ref().err().and_then(fault));
    drop(connecting);
    outcome
}

/// What an error says about the endpoint. `None` if the trouble is our own, such as a lack of
/// descriptors.
pub(crate) fn fault(error: &io::Error) -> Option<Fault> {
    match error.kind() {
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Some(Fault::Refused),
        ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable | ErrorKind::TimedOut => {
            Some(Fault::Unreachable)
        }
        _ => None,
    }
}

pub(super) async fn resolve(
    worker: &Worker,
    host: &Name,
    port: u16,
    limit: Duration,
) -> Result<Resolved, Cause> {
    let guard = worker.with_table(|table| table.address_guard);
    let resolved = timeout(limit, worker.shared.resolver.resolve(host, port, guard)).await;
    Ok(resolved.map_err(|_| Cause::Timeout("looking up the name"))??)
}

/// The endpoints of a TCP or UDP service, with an ExternalName's addresses in its place.
pub(crate) async fn addresses(
    worker: &Worker,
    backend: &Backend,
    limit: Duration,
) -> io::Result<Arc<Endpoints>> {
    let endpoints = backend.endpoints();
    let [Endpoint::Name(host, port)] = &endpoints[..] else { return Ok(endpoints) };
    let resolved = resolve(worker, host, *port, limit).await.map_err(io::Error::other)?;
    Ok(endpoints.resolved_to(resolved.endpoints).into())
}

impl Drop for Connecting<'_> {
    fn drop(&mut self) {
        let was_given_up = self.began.is_some_and(|began| began.elapsed() >= SUSPICIOUS_WAIT);
        if let Some(fault) = self.fault.or(was_given_up.then_some(Fault::Unreachable)) {
            self.rotation.set_aside(self.endpoint, fault, Instant::now());
        }
    }
}

impl Target<'_> {
    pub(super) fn pool_key(&self) -> PoolKey {
        (self.endpoint.clone(), self.tls_client().map(|client| client.id))
    }

    fn tls_client(&self) -> Option<&TlsClient> {
        self.protocol.is_secure().then(|| self.tls.unwrap_or(&self.worker.shared.tls.unverified))
    }
}
