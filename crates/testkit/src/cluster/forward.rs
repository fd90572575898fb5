//! Forwards a TCP or UDP port in user space, since the sandbox may have no packet filter.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

/// Listens until it is dropped. It asks its `choose` for a target once for each connection, or
/// for each UDP client.
pub(super) struct Forwarder(AbortHandle);

impl Forwarder {
    pub(super) async fn tcp(address: SocketAddr, choose: impl Choose) -> Self {
        let listener = TcpListener::bind(address).await;
        let listener = listener.unwrap_or_else(|error| panic!("cannot bind {address}: {error}"));
        Self(tokio::spawn(accept(listener, choose)).abort_handle())
    }

    pub(super) async fn udp(address: SocketAddr, choose: impl Choose) -> Self {
        let socket = UdpSocket::bind(address).await;
        let socket = socket.unwrap_or_else(|error| panic!("cannot bind {address}: {error}"));
        Self(tokio::spawn(receive(Arc::new(socket), choose)).abort_handle())
    }

    /// Returns once the port is free again, which dropping does not wait for.
    pub(super) async fn close(self) {
        self.0.abort();
        while !self.0.is_finished() {
            tokio::task::yield_now().await;
        }
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) trait Choose: Fn() -> Option<SocketAddr> + Send + 'static {}

impl<F: Fn() -> Option<SocketAddr> + Send + 'static> Choose for F {}

const LARGEST_DATAGRAM: usize = 65_535;
const UDP_IDLE_TIME: Duration = Duration::from_secs(30);

async fn accept(listener: TcpListener, choose: impl Choose) {
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.expect("a connection to forward");
        while connections.try_join_next().is_some() {}
        connections.spawn(relay(client, choose()));
    }
}

/// The client is already connected when the target refuses, so it gets a reset instead. A reset
/// from either side is passed on too, and never turns into an orderly close.
async fn relay(mut client: TcpStream, target: Option<SocketAddr>) {
    if let Some(target) = target
        && let Ok(mut server) = TcpStream::connect(target).await
    {
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        if copy_bidirectional(&mut client, &mut server).await.is_ok() {
            return;
        }
        let _ = server.set_zero_linger();
    }
    let _ = client.set_zero_linger();
}

/// Each client gets a socket of its own towards the target, which tells the replies apart.
async fn receive(front: Arc<UdpSocket>, choose: impl Choose) {
    let mut flows = HashMap::<SocketAddr, Arc<UdpSocket>>::new();
    let mut replies = JoinSet::new();
    let mut datagram = vec![0; LARGEST_DATAGRAM];
    loop {
        let (length, client) = front.recv_from(&mut datagram).await.expect("a datagram");
        while let Some(Ok(ended)) = replies.try_join_next() {
            flows.remove(&ended);
        }
        let back = match flows.get(&client) {
            Some(back) => Arc::clone(back),
            None => {
                let Some(target) = choose() else { continue };
                let back = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await.expect("a socket");
                if back.connect(target).await.is_err() {
                    continue;
                }
                let back = Arc::new(back);
                replies.spawn(reply(Arc::clone(&back), Arc::clone(&front), client));
                flows.insert(client, Arc::clone(&back));
                back
            }
        };
        let _ = back.send(&datagram[..length]).await;
    }
}

/// Returns the client's address once its flow has ended.
async fn reply(back: Arc<UdpSocket>, front: Arc<UdpSocket>, client: SocketAddr) -> SocketAddr {
    let mut datagram = vec![0; LARGEST_DATAGRAM];
    while let Ok(Ok(length)) = timeout(UDP_IDLE_TIME, back.recv(&mut datagram)).await {
        let _ = front.send_to(&datagram[..length], client).await;
    }
    client
}
