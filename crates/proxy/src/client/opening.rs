//! All that comes before a connection's first request: a PROXY header, and a TLS handshake.

use std::{io, sync::Arc};

use lodesman_routing::{Backend, Connection, Handshake};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{proxy_protocol, stream::Stream, tls::Hello, worker::Worker};

/// The TLS record of the fatal alert `unrecognized_name` (RFC 6066, section 3).
const UNRECOGNIZED_NAME: [u8; 7] = [21, 3, 3, 0, 2, 2, 112];

pub(super) enum Opened {
    Http(Stream),
    /// With the bytes that have been read.
    PassedThrough(TcpStream, Arc<Backend>, Vec<u8>),
}

pub(super) async fn open(
    worker: &Worker,
    mut socket: TcpStream,
    connection: &mut Connection,
    has_proxy_header: bool,
) -> io::Result<Opened> {
    if has_proxy_header {
        connection.proxied = proxy_protocol::read(&mut socket).await?.map(Box::new);
    }
    if !connection.is_secure {
        return Ok(Opened::Http(Stream::Plain(socket)));
    }
    let Hello { parsed, bytes } = Hello::read(&mut socket).await?;
    match worker
        .with_table(|table| table.handshake(parsed.client_hello().server_name(), connection))
    {
        Handshake::Own(terms) => {
            let (stream, session) = worker.shared.tls.accept(socket, parsed, terms, worker).await?;
            connection.tls = Some(session);
            Ok(Opened::Http(stream))
        }
        Handshake::PassThrough(backend) => Ok(Opened::PassedThrough(socket, backend, bytes)),
        Handshake::UnknownName => {
            socket.write_all(&UNRECOGNIZED_NAME).await?;
            Err(io::ErrorKind::PermissionDenied.into())
        }
        Handshake::Refused => Err(io::ErrorKind::PermissionDenied.into()),
    }
}
