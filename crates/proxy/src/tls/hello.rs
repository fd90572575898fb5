//! Reads a client's first TLS message, whose server name decides how the connection is handled. The
//! bytes are kept, since with passthrough the backend must get them.

use std::io;

use rustls::server::{Accepted, Acceptor};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const READ_SIZE: usize = 4 << 10;
/// Twice what rustls allows a handshake message, for one that comes in small records.
const LIMIT: usize = 128 << 10;
/// The answer to a client that sends plain HTTP, as a load balancer does if it has terminated TLS
/// itself.
const NOT_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\
    Content-Type: text/plain\r\n\r\nThis port speaks HTTPS, and got plain HTTP.\n";

pub(crate) struct ClientHello {
    pub parsed: Accepted,
    /// All that was read from the client.
    pub bytes: Vec<u8>,
}

impl ClientHello {
    /// A client that sends plain HTTP is answered with 400, and the error is then `Unsupported`.
    pub async fn read(socket: &mut TcpStream) -> io::Result<Self> {
        let (mut acceptor, mut bytes, mut fed) = (Acceptor::default(), Vec::new(), 0);
        while bytes.len() < LIMIT {
            if fed == bytes.len() {
                bytes.reserve(READ_SIZE);
                (&mut *socket).take(READ_SIZE as u64).read_buf(&mut bytes).await?;
            }
            // rustls makes room for a second full record only once it has looked at the first.
            match acceptor.read_tls(&mut &bytes[fed..])? {
                0 => break,
                taken => fed += taken,
            }
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(parsed)) => return Ok(Self { parsed, bytes }),
                Err((error, mut alert)) => {
                    let mut answer = Vec::new();
                    let is_http = bytes.first().is_some_and(u8::is_ascii_uppercase);
                    match is_http {
                        true => answer.extend_from_slice(NOT_TLS),
                        false => alert.write_all(&mut answer)?,
                    }
                    socket.write_all(&answer).await?;
                    let kind =
                        if is_http { io::ErrorKind::Unsupported } else { io::ErrorKind::Other };
                    return Err(io::Error::new(kind, error));
                }
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }
}
