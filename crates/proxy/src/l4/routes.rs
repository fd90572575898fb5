//! Relays a connection by a Gateway's TCP or TLS route. None of the ConfigMap's `proxy-stream-*`
//! keys apply to these.

use std::{io, rc::Rc, sync::Arc};

use bytes::Bytes;
use lodesman_route::{Connection, Member, Route, choose_for_stream};
use tokio::{net::TcpStream, time::timeout};

use super::tcp::{CONNECT_TIMEOUT, LONG_IDLE_LIMIT, reach};
use crate::{
    budgets::Resource,
    config::HEAD_TIMEOUT,
    handover::Accepted,
    proxy_protocol,
    relay::relay,
    tls,
    transport::Transport,
    upstream::{may_log_failure, named_tls},
    worker::Worker,
};

/// How many endpoints of the chosen Service are tried before the connection is given up.
const TRIES: usize = 3;

/// A client's connection, and the member of its route that it was dealt to.
pub(crate) struct Stream {
    /// With TLS if the proxy has ended it.
    pub client: Transport,
    pub member: Member,
    /// What was already read from the client.
    pub first: Bytes,
}

/// Serves a connection to a Gateway's TCP listener.
pub(crate) async fn serve(
    worker: Rc<Worker>,
    mut socket: TcpStream,
    accepted: Accepted,
    route: Arc<Route>,
) {
    let Accepted { peer, port, permit: _permit, .. } = accepted;
    let (worker, mut connection) = (&*worker, Connection::new(peer, port, false));
    // A load balancer sends the header on all TCP ports of the Gateway's Service, or on none.
    if worker.with_table(|table| table.settings.forwarding.uses_proxy_protocol) {
        let header = proxy_protocol::read(&mut socket);
        let Some(Ok(told)) = worker.timeout_or_drain(HEAD_TIMEOUT, header).await else { return };
        connection.proxied = told.map(Box::new);
    }
    if !worker.with_table(|table| table.blocks(&connection))
        && let Some(member) = deal(worker, &route)
    {
        Stream { client: Transport::Plain(socket), member, first: Bytes::new() }.pass(worker).await;
    }
}

/// The member whose turn it is. `None` if it cannot serve, and so refuses its share.
pub(crate) fn deal(worker: &Worker, route: &Route) -> Option<Member> {
    let member = worker
        .with_table(|table| choose_for_stream(table, route, &mut worker.dealer.borrow_mut()))?;
    if !member.takes_streams() && may_log_failure() {
        let cause = member.fault.as_deref().unwrap_or("it has no ready endpoint");
        tracing::warn!("a connection for Service {} is refused: {cause}", member.backend.service);
    }
    member.takes_streams().then(|| member.clone())
}

impl Stream {
    pub async fn pass(self, worker: &Worker) {
        let Self { mut client, member, first } = self;
        let mut claim = worker.shared.budgets.claim(Some(&member.backend));
        if claim.resize(Resource::Descriptors, 1).is_err() {
            return;
        }
        let Some(socket) = reach(worker, &member.backend, TRIES).await else { return };
        // Only what the proxy has decrypted is encrypted again.
        let backend = match client {
            Transport::Tls(_) if member.tls.is_some() => encrypt(worker, &member, socket).await,
            _ => Ok(Transport::Plain(socket)),
        };
        match backend {
            Ok(mut backend) => {
                relay((&mut client, first), (&mut backend, Bytes::new()), LONG_IDLE_LIMIT).await;
            }
            Err(error) if may_log_failure() => {
                tracing::warn!("Service {}: {error}", member.backend.service);
            }
            Err(_) => {}
        }
    }
}

async fn encrypt(worker: &Worker, member: &Member, socket: TcpStream) -> io::Result<Transport> {
    let named = named_tls::of_member(worker, member)?;
    let client = named.as_deref().or_else(|| member.tls.as_ref()?.client.as_deref());
    let client = client.unwrap_or(&worker.shared.tls.unverified);
    timeout(CONNECT_TIMEOUT, tls::connect(client, socket, false)).await?
}
