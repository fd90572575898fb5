//! Opens connections to endpoints.

use std::{io, net::SocketAddr, time::Instant};

use lodesman_routing::{Endpoint, TlsClient};
use rustix::io::Errno;
use tokio::{net::TcpStream, time::timeout};

use super::{Target, failure::Cause, pool::Origin};
use crate::{stream::Stream, tls, worker::Worker};

pub(super) async fn dial(target: &Target<'_>) -> Result<Stream, Cause> {
    let Target { worker, protocol, .. } = *target;
    let dialling = async {
        let socket = connect(worker, target.endpoint).await?;
        socket.set_nodelay(true)?;
        match target.tls_client() {
            Some(client) => tls::connect(client, socket, protocol.is_grpc()).await,
            None => Ok(Stream::Plain(socket)),
        }
    };
    let stream = timeout(target.timeouts.connect, dialling)
        .await
        .map_err(|_| Cause::Timeout("connecting"))??;
    target.connected.set(Some(Instant::now()));
    Ok(stream)
}

pub(crate) async fn connect(worker: &Worker, endpoint: &Endpoint) -> io::Result<TcpStream> {
    let addresses = addresses(worker, endpoint).await?;
    match TcpStream::connect(&*addresses).await {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => {
            worker.pool.close_idle()
        }
        connected => return connected,
    }
    TcpStream::connect(&*addresses).await
}

/// The guard judges the very addresses that are dialled, so a name cannot change in between.
pub(crate) async fn addresses(worker: &Worker, endpoint: &Endpoint) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = match endpoint {
        Endpoint::Address(address) => return Ok(vec![*address]),
        Endpoint::Name(host, port) => (host, *port),
    };
    let guard = worker.with_table(|table| table.address_guard);
    let found = worker.resolver.resolve(host).await?;
    let allowed = found.iter().filter(|address| guard.refusal(**address).is_none());
    let allowed: Vec<_> = allowed.map(|address| SocketAddr::new(*address, port)).collect();
    if allowed.is_empty() {
        let refusal = found.first().and_then(|address| guard.refusal(*address));
        return Err(io::Error::other(refusal.unwrap_or("the name has no address")));
    }
    Ok(allowed)
}

impl Target<'_> {
    pub(super) fn origin(&self) -> Origin {
        (self.endpoint.clone(), self.tls_client().map(|client| client.id))
    }

    fn tls_client(&self) -> Option<&TlsClient> {
        self.protocol.is_secure().then(|| self.tls.unwrap_or(&self.worker.shared.tls.unverified))
    }
}
