//! Relays a connection unread: a TCP service's, or one whose TLS is passed through.

use std::{
    io,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use lodesman_routing::{Backend, Endpoint, Proxied};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    budgets::Resource,
    client::{HEAD_TIMEOUT, patiently, relay},
    listen::Accepted,
    proxy_protocol,
    telemetry::may_complain,
    upstream::{addresses, connect},
    worker::Worker,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve(worker: Rc<Worker>, mut socket: TcpStream, accepted: Accepted) {
    let Accepted { peer, listener, slot: _slot, .. } = accepted;
    let service = worker.with_table(|table| table.listener(listener)?.service.clone());
    let (Some(service), Ok(local)) = (service, socket.local_addr()) else { return };
    let mut ends = Proxied { source: peer, destination: local };
    if service.expects_proxy_header {
        let header = proxy_protocol::read(&mut socket);
        let Some(Ok(told)) = patiently(&worker, HEAD_TIMEOUT, header).await else { return };
        let is_trusted = worker.with_table(|table| table.settings.forwarding.trusts(peer.ip()));
        ends = told.filter(|_| is_trusted).unwrap_or(ends);
    }
    let first = service.sends_proxy_header.then(|| proxy_protocol::header(ends));
    let idle_limit = worker.with_table(|table| table.settings.streams.idle_limit);
    pass(&worker, socket, &service.backend, first.unwrap_or_default().into(), idle_limit).await;
}

/// The backend gets `first` before the client's bytes.
pub(crate) async fn pass(
    worker: &Worker,
    mut client: TcpStream,
    backend: &Arc<Backend>,
    first: Bytes,
    idle_limit: Duration,
) {
    let mut claim = worker.shared.budgets.claim(Some(backend));
    if claim.resize(Resource::Descriptors, 1).is_ok()
        && let Some(mut socket) = reach(worker, backend).await
    {
        relay((&mut client, first), (&mut socket, Bytes::new()), idle_limit).await;
    }
}

async fn reach(worker: &Worker, backend: &Backend) -> Option<TcpStream> {
    let tries = worker.with_table(|table| table.settings.streams.tries());
    let complain = |place: &dyn std::fmt::Display, error: &io::Error| {
        if may_complain() {
            tracing::warn!("Service {} at {place}: {error}", backend.service);
        }
    };
    let endpoints = addresses(worker, backend, CONNECT_TIMEOUT).await;
    let endpoints = endpoints.inspect_err(|error| complain(&"its ExternalName", error)).ok()?;
    let (rotation, mut tried) = (&backend.rotation, Vec::<Endpoint>::new());
    while tried.len() < tries.min(endpoints.len()) {
        let (endpoint, _) = rotation.next(&endpoints, |each| tried.contains(each), Instant::now)?;
        let outcome = timeout(CONNECT_TIMEOUT, connect(worker, &endpoint, rotation)).await;
        match outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(socket) => {
                rotation.note_success(&endpoint, Instant::now);
                return socket.set_nodelay(true).ok().map(|()| socket);
            }
            Err(error) => complain(&endpoint, &error),
        }
        tried.push(endpoint);
    }
    None
}
