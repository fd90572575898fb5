//! Relays a connection by a Gateway's TCP or TLS route. None of the ConfigMap's `proxy-stream-*`
//! keys apply to these.

use std::{io, rc::Rc, sync::Arc};

use bytes::Bytes;
use lodesman_route::{Cause, Connection, Member, Route, choose_for_stream};
use tokio::{net::TcpStream, time::timeout};

use super::{
    record::Record,
    tcp::{CONNECT_TIMEOUT, LONG_IDLE_LIMIT, reach, read_proxy_header},
};
use crate::{
    handover::Accepted, relay::relay, tls, transport::Transport, upstream::named_tls,
    worker::Worker,
};

/// How many endpoints of the chosen Service are tried before the connection is given up.
const TRIES: usize = 3;

/// A client's connection, and the member of its route that it was dealt to.
pub(crate) struct Stream {
    pub record: Box<Record>,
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
    let mut connection = Connection::new(peer, port, false);
    let mut record = Record::new(&worker, "TCP", (peer, port), route.source.clone());
    // A load balancer sends the header on all TCP ports of the Gateway's Service, or on none.
    if worker.with_table(|table| table.settings.forwarding.uses_proxy_protocol) {
        let Some(told) = read_proxy_header(&mut record, &mut socket).await else { return };
        connection.proxied = told.map(Box::new);
        record.note_proxied(&connection);
    }
    if worker.with_table(|table| table.blocks(&connection)) {
        return record.refuse(Cause::Denied);
    }
    if let Some(member) = deal(&mut record, &route) {
        let client = Transport::Plain(socket);
        Stream { record, client, member, first: Bytes::new() }.pass().await;
    }
}

/// The member whose turn it is. `None` if it cannot serve, and so refuses its share.
pub(crate) fn deal(record: &mut Record, route: &Route) -> Option<Member> {
    let worker = record.worker.clone();
    let member =
        worker.with_table(|table| choose_for_stream(table, route, &mut worker.dealer.borrow_mut()));
    let Some(member) = member else {
        record.fail(Cause::InvalidRoute, &"the route has no backend with a weight above 0");
        return None;
    };
    record.lead_to(&member.backend);
    match &member.fault {
        Some(fault) => record.fail(Cause::InvalidRoute, fault),
        None if !member.takes_streams() => record.refuse(Cause::NoEndpoints),
        None => return Some(member.clone()),
    }
    None
}

impl Stream {
    pub async fn pass(self) {
        let Self { mut record, mut client, member, first } = self;
        let Some((socket, _claim)) = reach(&mut record, TRIES).await else { return };
        // Only what the proxy has decrypted is encrypted again.
        let backend = match client {
            Transport::Tls(_) if member.tls.is_some() => {
                encrypt(&record.worker, &member, socket).await
            }
            _ => Ok(Transport::Plain(socket)),
        };
        match backend {
            Ok(mut backend) => {
                let count = |up, down| record.add_bytes(up, down);
                let backend = (&mut backend, Bytes::new());
                relay((&mut client, first), backend, LONG_IDLE_LIMIT, count).await;
            }
            Err(error) => record.fail(Cause::BackendUnreachable, &error),
        }
    }
}

async fn encrypt(worker: &Worker, member: &Member, socket: TcpStream) -> io::Result<Transport> {
    let named = named_tls::of_member(worker, member)?;
    let client = named.as_deref().or_else(|| member.tls.as_ref()?.client.as_deref());
    let client = client.unwrap_or(&worker.shared.tls.unverified);
    timeout(CONNECT_TIMEOUT, tls::connect(client, socket, false)).await?
}
