//! Handles what precedes a connection's first request: the PROXY header, and the TLS handshake or
//! its passthrough.

use std::{io, rc::Rc};

use lodesman_route::{Cause, Connection, Handshake, Route};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    l4::{
        record::Record,
        routes::{Stream, deal},
    },
    proxy_protocol,
    request::causes::{note_plain_http, note_refused_handshake},
    tls::ClientHello,
    transport::Transport,
    worker::Worker,
};

/// The TLS record of the fatal alert `unrecognized_name` (RFC 6066, section 3).
const UNRECOGNIZED_NAME: [u8; 7] = [21, 3, 3, 0, 2, 2, 112];

pub(super) enum Established {
    Http(Transport),
    /// The backend is to do the handshake. It must first get the bytes that we have already read.
    PassedThrough(Box<Record>, TcpStream, Vec<u8>),
    /// A Gateway's TLS route takes the connection.
    Relayed(Box<Stream>),
}

pub(super) async fn open(
    worker: &Rc<Worker>,
    mut socket: TcpStream,
    connection: &mut Connection,
    has_proxy_header: bool,
) -> io::Result<Established> {
    if has_proxy_header {
        connection.proxied = proxy_protocol::read(&mut socket).await?.map(Box::new);
    }
    if !connection.is_secure {
        return Ok(Established::Http(Transport::Plain(socket)));
    }
    let ClientHello { parsed, bytes } =
        ClientHello::read(&mut socket).await.inspect_err(|error| {
            if error.kind() == io::ErrorKind::Unsupported {
                note_plain_http(worker, &connection.last_hop());
            }
        })?;
    let record = |route: &Route, connection: &Connection| {
        let ends = (connection.peer(), connection.port);
        let mut record = Record::new(worker, "TLS", ends, route.source.clone());
        record.server_name = parsed.client_hello().server_name().map(Into::into);
        record.note_proxied(connection);
        record
    };
    match worker
        .with_table(|table| table.handshake(parsed.client_hello().server_name(), connection))
    {
        Handshake::Own(terms) => {
            let (stream, session) = worker.shared.tls.accept(socket, parsed, terms).await?;
            connection.tls = Some(session);
            Ok(Established::Http(stream))
        }
        Handshake::PassThrough(route, backend) => {
            let mut record = record(&route, connection);
            record.lead_to(&backend);
            Ok(Established::PassedThrough(record, socket, bytes))
        }
        Handshake::Denied(route) => {
            record(&route, connection).refuse(Cause::Denied);
            Err(io::ErrorKind::PermissionDenied.into())
        }
        Handshake::Relay(route, terms) => {
            let mut record = record(&route, connection);
            let member = deal(&mut record, &route).ok_or(io::ErrorKind::ConnectionRefused)?;
            let (client, first) = match terms {
                Some(terms) => {
                    // The cause stands if the handshake runs out of time, and this is dropped.
                    record.cause = Some(Cause::ClientTimeout);
                    let accepted = worker.shared.tls.accept(socket, parsed, terms).await;
                    (accepted.inspect_err(|it| record.fail(Cause::Malformed, it))?.0, Vec::new())
                }
                None => (Transport::Plain(socket), bytes),
            };
            Ok(Established::Relayed(Box::new(Stream {
                record,
                client,
                member,
                first: first.into(),
            })))
        }
        Handshake::UnknownName => {
            let reason = "no Ingress has this host, and `ssl-reject-handshake` is on";
            note_refused_handshake(worker, connection, parsed.client_hello().server_name(), reason);
            socket.write_all(&UNRECOGNIZED_NAME).await?;
            Err(io::ErrorKind::PermissionDenied.into())
        }
        Handshake::Refused => {
            let reason = "there is no listener with a certificate, and no route, for this host";
            note_refused_handshake(worker, connection, parsed.client_hello().server_name(), reason);
            Err(io::ErrorKind::PermissionDenied.into())
        }
    }
}
