//! Relays a TCP connection to a backend. This serves TCP services, and HTTPS connections whose TLS
//! is passed through.

use std::{
    io,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use lodesman_route::{Backend, Endpoint, Proxied};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    budgets::Resource,
    config::HEAD_TIMEOUT,
    handover::Accepted,
    proxy_protocol,
    relay::relay,
    upstream::{addresses, connect, may_log_failure},
    worker::Worker,
};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The idle timeout of a passed-through connection, and of one that a Gateway relays. Neither can
/// be set, so it is long and only removes dead connections.
pub(crate) const LONG_IDLE_LIMIT: Duration = Duration::from_hours(24);

pub(crate) async fn serve(worker: Rc<Worker>, mut socket: TcpStream, accepted: Accepted) {
    let Accepted { peer, listener, permit: _permit, .. } = accepted;
    let service = worker.with_table(|table| table.listener(listener)?.service.clone());
    let (Some(service), Ok(local)) = (service, socket.local_addr()) else { return };
    let mut ends = Proxied { source: peer, destination: local };
    if service.expects_proxy_header {
        let header = proxy_protocol::read(&mut socket);
        let Some(Ok(told)) = worker.timeout_or_drain(HEAD_TIMEOUT, header).await else { return };
        let is_trusted = worker.with_table(|table| table.settings.forwarding.trusts(peer.ip()));
        ends = told.filter(|_| is_trusted).unwrap_or(ends);
    }
    let first = service.sends_proxy_header.then(|| proxy_protocol::header(ends));
    let idle_limit = worker.with_table(|table| table.settings.streams.idle_limit);
    pass(&worker, socket, &service.backend, first.unwrap_or_default().into(), idle_limit).await;
}

/// Connects to the backend, sends it `first`, and then relays in both directions.
pub(crate) async fn pass(
    worker: &Worker,
    mut client: TcpStream,
    backend: &Arc<Backend>,
    first: Bytes,
    idle_limit: Duration,
) {
    let tries = worker.with_table(|table| table.settings.streams.tries());
    let mut claim = worker.shared.budgets.claim(Some(backend));
    if claim.resize(Resource::Descriptors, 1).is_ok()
        && let Some(mut socket) = reach(worker, backend, tries).await
    {
        relay((&mut client, first), (&mut socket, Bytes::new()), idle_limit).await;
    }
}

pub(super) async fn reach(worker: &Worker, backend: &Backend, tries: usize) -> Option<TcpStream> {
    let log_failure = |place: &dyn std::fmt::Display, error: &io::Error| {
        if may_log_failure() {
            tracing::warn!("Service {} at {place}: {error}", backend.service);
        }
    };
    let endpoints = addresses(worker, backend, CONNECT_TIMEOUT).await;
    let endpoints = endpoints.inspect_err(|error| log_failure(&"its ExternalName", error)).ok()?;
    let (rotation, mut tried) = (&backend.rotation, Vec::<Endpoint>::new());
    while tried.len() < tries.min(endpoints.len()) {
        let (endpoint, _) = rotation.next(&endpoints, |each| tried.contains(each), Instant::now)?;
        let outcome = timeout(CONNECT_TIMEOUT, connect(worker, &endpoint, rotation)).await;
        match outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(socket) => {
                rotation.note_success(&endpoint, Instant::now);
                return socket.set_nodelay(true).ok().map(|()| socket);
            }
            Err(error) => log_failure(&endpoint, &error),
        }
        tried.push(endpoint);
    }
    None
}
