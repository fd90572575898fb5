//! Relays a TCP connection to a backend. This serves TCP services, and HTTPS connections whose TLS
//! is passed through.

use std::{
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use lodesman_route::{Backend, Cause, Endpoint, Proxied};
use tokio::{net::TcpStream, time::timeout};

use super::record::Record;
use crate::{
    budgets::{BudgetClaim, Resource},
    config::HEAD_TIMEOUT,
    handover::Accepted,
    proxy_protocol,
    relay::relay,
    upstream::{addresses, connect},
    worker::Worker,
};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The idle timeout of a passed-through connection, and of one that a Gateway relays. Neither can
/// be set, so it is long and only removes dead connections.
pub(super) const LONG_IDLE_LIMIT: Duration = Duration::from_hours(24);

pub(crate) async fn serve(worker: Rc<Worker>, mut socket: TcpStream, accepted: Accepted) {
    let Accepted { peer, listener, port, permit: _permit } = accepted;
    let service = worker.with_table(|table| table.listener(listener)?.service.clone());
    let (Some(service), Ok(local)) = (service, socket.local_addr()) else { return };
    let mut record = Record::new(&worker, "TCP", (peer, port), None);
    record.lead_to(&service.backend);
    let mut ends = Proxied { source: peer, destination: local };
    if service.expects_proxy_header {
        let Some(told) = read_proxy_header(&mut record, &mut socket).await else { return };
        let is_trusted = worker.with_table(|table| table.settings.forwarding.trusts(peer.ip()));
        record.proxied = told.map(|told| told.source);
        if let Some(told) = told.filter(|_| is_trusted) {
            (ends, record.client) = (told, told.source);
        }
    }
    let header = service.sends_proxy_header.then(|| proxy_protocol::header(ends));
    let header = Bytes::from(header.unwrap_or_default());
    let settings = worker.with_table(|table| table.settings.streams);
    let Some((mut backend, _claim)) = reach(&mut record, settings.tries()).await else { return };
    // The header is ours, so it does not count as bytes from the client.
    let mut uncounted = header.len() as u64;
    let count = |up: u64, down| {
        record.add_bytes(up.saturating_sub(uncounted), down);
        uncounted = uncounted.saturating_sub(up);
    };
    relay((&mut socket, header), (&mut backend, Bytes::new()), settings.idle_limit, count).await;
}

/// Relays a connection whose TLS is passed through, starting with the `hello` that was read from it.
pub(crate) async fn pass_through(mut record: Box<Record>, mut client: TcpStream, hello: Bytes) {
    let tries = record.worker.with_table(|table| table.settings.streams.tries());
    let Some((mut backend, _claim)) = reach(&mut record, tries).await else { return };
    let count = |up, down| record.add_bytes(up, down);
    relay((&mut client, hello), (&mut backend, Bytes::new()), LONG_IDLE_LIMIT, count).await;
}

/// `None` if the client sends no valid header in time. A valid one need not name any addresses.
pub(super) async fn read_proxy_header(
    record: &mut Record,
    socket: &mut TcpStream,
) -> Option<Option<Proxied>> {
    let worker = record.worker.clone();
    match worker.timeout_or_drain(HEAD_TIMEOUT, proxy_protocol::read(socket)).await {
        Some(Ok(told)) => return Some(told),
        Some(Err(_)) => record.fail(Cause::Malformed, &"the client sent no valid PROXY header"),
        None => record.fail(Cause::ClientTimeout, &"the client sent no PROXY header in time"),
    }
    None
}

/// Connects to the record's backend. The claim counts the socket against the backend's budget.
pub(super) async fn reach(record: &mut Record, tries: usize) -> Option<(TcpStream, BudgetClaim)> {
    let backend = record.backend()?;
    let mut claim = record.worker.shared.budgets.claim(Some(&backend));
    if claim.resize(Resource::Descriptors, 1).is_err() {
        record.refuse(Cause::Overloaded);
        return None;
    }
    Some((dial(record, &backend, tries).await?, claim))
}

async fn dial(record: &mut Record, backend: &Backend, tries: usize) -> Option<TcpStream> {
    let worker = record.worker.clone();
    let endpoints = addresses(&worker, backend, CONNECT_TIMEOUT).await;
    let endpoints = endpoints.inspect_err(|it| record.fail(Cause::BackendUnreachable, it)).ok()?;
    if endpoints.is_empty() {
        record.refuse(Cause::NoEndpoints);
    }
    let (rotation, mut tried) = (&backend.rotation, Vec::<Endpoint>::new());
    while tried.len() < tries.min(endpoints.len()) {
        let (endpoint, _) = rotation.next(&endpoints, |each| tried.contains(each), Instant::now)?;
        record.try_endpoint(&endpoint);
        let outcome = timeout(CONNECT_TIMEOUT, connect(&worker, &endpoint, rotation)).await;
        match outcome.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(socket) => {
                rotation.note_success(&endpoint, Instant::now);
                record.reached();
                return socket.set_nodelay(true).ok().map(|()| socket);
            }
            Err(error) => record.fail(cause_of(&error), &format!("{endpoint}: {error}")),
        }
        tried.push(endpoint);
    }
    None
}

fn cause_of(error: &io::Error) -> Cause {
    match error.kind() {
        io::ErrorKind::TimedOut => Cause::BackendTimeout,
        _ => Cause::BackendUnreachable,
    }
}
