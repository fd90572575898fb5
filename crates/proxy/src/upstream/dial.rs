//! Opens connections to endpoints.

use std::{
    cell::RefCell,
    io,
    net::IpAddr,
    rc::Rc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use lodesman_objects::Name;
use lodesman_routing::Endpoint;
use tokio::{net::TcpStream, time::timeout};

use super::{Target, failure::Cause};
use crate::{stream::Stream, worker::Worker};

/// The system's resolver does not tell a record's lifetime.
const NAME_LIFETIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Resolver {
    names: RefCell<HashMap<Name, Resolved>>,
}

struct Resolved {
    addresses: Rc<[IpAddr]>,
    at: Instant,
}

pub(super) async fn dial(target: &Target<'_>) -> Result<Stream, Cause> {
    let Target { worker, protocol, .. } = *target;
    let dialling = async {
        let socket = connect(worker, target.endpoint).await?;
        socket.set_nodelay(true)?;
        match protocol.is_secure() {
            true => worker.shared.tls.connect(socket, protocol.is_grpc()).await,
            false => Ok(Stream::Plain(socket)),
        }
    };
    let stream = timeout(target.timeouts.connect, dialling)
        .await
        .map_err(|_| Cause::Timeout("connecting"))??;
    target.connected.set(Some(Instant::now()));
    Ok(stream)
}

async fn connect(worker: &Worker, endpoint: &Endpoint) -> io::Result<TcpStream> {
    let (host, port) = match endpoint {
        Endpoint::Address(address) => return TcpStream::connect(address).await,
        Endpoint::Name(host, port) => (host, *port),
    };
    // The guard judges the very addresses that are dialled, so a name cannot change in between.
    let guard = worker.with_table(|table| table.address_guard);
    let mut last_error = io::Error::other("the name has no address");
    for &address in &*worker.resolver.resolve(host).await? {
        last_error = match guard.refusal(address) {
            Some(cause) => io::Error::other(cause),
            None => match TcpStream::connect((address, port)).await {
                Ok(socket) => return Ok(socket),
                Err(error) => error,
            },
        };
    }
    Err(last_error)
}

impl Resolver {
    pub fn expire(&self) {
        self.names.borrow_mut().retain(|_, resolved| resolved.at.elapsed() < NAME_LIFETIME);
    }

    async fn resolve(&self, host: &Name) -> io::Result<Rc<[IpAddr]>> {
        if let Some(resolved) = self.names.borrow().get(host) {
            return Ok(resolved.addresses.clone());
        }
        let found = tokio::net::lookup_host((&**host, 0)).await?;
        let addresses: Rc<[_]> = found.map(|address| address.ip()).collect();
        let resolved = Resolved { addresses: addresses.clone(), at: Instant::now() };
        self.names.borrow_mut().insert(host.clone(), resolved);
        Ok(addresses)
    }
}
