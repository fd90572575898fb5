//! A pod that the network has lost, without leaving loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::wire::dial;

/// An address where connecting neither succeeds nor fails: its accept queue is full, so the
/// kernel drops every SYN.
pub struct Unreachable {
    listener: TcpListener,
    _queued: Vec<TcpStream>,
}

impl Unreachable {
    pub async fn start() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let listener = socket.listen(1).unwrap();
        let address = listener.local_addr().unwrap();
        // These two always fit, so a pause of the machine cannot pass for a full queue.
        let mut queued = vec![dial(address).await.unwrap(), dial(address).await.unwrap()];
        while let Ok(stream) =
            timeout(Duration::from_millis(300), TcpStream::connect(address)).await
        {
            queued.push(stream.expect("a full queue to drop connections, not refuse them"));
            assert!(queued.len() < 64, "the accept queue never filled");
        }
        Self { listener, _queued: queued }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap()
    }
}
