//! Reads a ClientHello, and keeps its bytes for a backend that is to answer it.

use std::io;

use rustls::server::{Accepted, Acceptor};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const READ_SIZE: usize = 4 << 10;
/// Twice what rustls allows a handshake message, for one that comes in small records.
const LIMIT: usize = 128 << 10;

pub(crate) struct Hello {
    pub parsed: Accepted,
    /// All that was read from the client.
    pub bytes: Vec<u8>,
}

impl Hello {
    pub async fn read(socket: &mut TcpStream) -> io::Result<Self> {
        let (mut acceptor, mut bytes) = (Acceptor::default(), Vec::new());
        while bytes.len() < LIMIT {
            let start = bytes.len();
            bytes.reserve(READ_SIZE);
            if (&mut *socket).take(READ_SIZE as u64).read_buf(&mut bytes).await? == 0 {
                break;
            }
            let mut fresh = &bytes[start..];
            while !fresh.is_empty() && acceptor.read_tls(&mut fresh)? > 0 {}
            match acceptor.accept() {
                Ok(None) => {}
                Ok(Some(parsed)) => return Ok(Self { parsed, bytes }),
                Err((error, mut alert)) => {
                    bytes.clear();
                    alert.write_all(&mut bytes)?;
                    socket.write_all(&bytes).await?;
                    return Err(io::Error::other(error));
                }
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }
}
