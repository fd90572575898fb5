//! Handles what precedes a connection's first request: the PROXY header, and the TLS handshake or
//! its passthrough.

use std::{io, sync::Arc};

use lodesman_route::{Backend, Connection, Handshake};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    l4::routes::{Stream, deal},
    proxy_protocol,
    tls::ClientHello,
    transport::Transport,
    worker::Worker,
};

/// The TLS record of the fatal alert `unrecognized_name` (RFC 6066, section 3).
const UNRECOGNIZED_NAME: [u8; 7] = [21, 3, 3, 0, 2, 2, 112];

pub(super) enum Established {
    Http(Transport),
    /// The backend is to do the handshake. It must first get the bytes that we have already read.
    PassedThrough(TcpStream, Arc<Backend>, Vec<u8>),
    /// A Gateway's TLS route takes the connection.
    Relayed(Box<Stream>),
}

pub(super) async fn open(
    worker: &Worker,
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
    let ClientHello { parsed, bytes } = ClientHello::read(&mut socket).await?;
    match worker
        .with_table(|table| table.handshake(parsed.client_hello().server_name(), connection))
    {
        Handshake::Own(terms) => {
            let (stream, session) = worker.shared.tls.accept(socket, parsed, terms).await?;
            connection.tls = Some(session);
            Ok(Established::Http(stream))
        }
        Handshake::PassThrough(backend) => Ok(Established::PassedThrough(socket, backend, bytes)),
        Handshake::Relay(route, terms) => {
            let member = deal(worker, &route).ok_or(io::ErrorKind::ConnectionRefused)?;
            let (client, first) = match terms {
                Some(terms) => {
                    (worker.shared.tls.accept(socket, parsed, terms).await?.0, Vec::new())
                }
                None => (Transport::Plain(socket), bytes),
            };
            Ok(Established::Relayed(Box::new(Stream { client, member, first: first.into() })))
        }
        Handshake::UnknownName => {
            socket.write_all(&UNRECOGNIZED_NAME).await?;
            Err(io::ErrorKind::PermissionDenied.into())
        }
        Handshake::Refused => Err(io::ErrorKind::PermissionDenied.into()),
    }
}
