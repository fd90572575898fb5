//! The loop that accepts TCP connections. It never gives up on an error, and it pauses instead of
//! spinning when file descriptors run out.

use std::{collections::VecDeque, convert::Infallible, io, net::SocketAddr, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::LogThrottle;

/// The most connections on each port that [`serve`] listens on. Anyone in the cluster can reach
/// such a port, and must not be able to use up the descriptors that the real work needs.
pub const CONNECTION_LIMIT: usize = 256;
/// While there is no room, connections wait in the kernel's backlog for this long at a time.
const PAUSE: Duration = Duration::from_millis(50);

static WARNINGS: LogThrottle = LogThrottle::new(Duration::from_secs(10));

/// What [`accept`] does with a port's connections.
pub trait AcceptHandler {
    /// An error says why no connection may be accepted for now.
    fn check_room(&self) -> Result<(), String> {
        Ok(())
    }

    /// Called when the system refuses a connection, which mostly means that descriptors ran out.
    fn make_room(&mut self) {}

    /// Takes over a new connection.
    fn admit(&mut self, socket: TcpStream, peer: SocketAddr);
}

/// Gives each connection a task. Past [`CONNECTION_LIMIT`], the oldest is closed.
struct Capped<F> {
    serve_connection: F,
    connections: VecDeque<JoinHandle<()>>,
}

/// Accepts connections for ever, and gives each to `handler`.
pub async fn accept(listener: &TcpListener, handler: &mut impl AcceptHandler) -> Infallible {
    loop {
        let cause = match handler.check_room() {
            Err(cause) => cause,
            Ok(()) => match listener.accept().await {
                Ok((socket, peer)) => {
                    handler.admit(socket, peer);
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    handler.make_room();
                    error.to_string()
                }
            },
        };
        if WARNINGS.allows() {
            tracing::warn!("cannot accept connections for now: {cause}");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Serves a port that normally has few clients, such as that of the probes or of the webhook.
pub async fn serve<Task: Future + Send + 'static>(
    listener: TcpListener,
    serve_connection: impl FnMut(TcpStream) -> Task,
) -> Infallible {
    accept(&listener, &mut Capped { serve_connection, connections: VecDeque::new() }).await
}

impl<F: FnMut(TcpStream) -> Task, Task: Future + Send + 'static> AcceptHandler for Capped<F> {
    fn admit(&mut self, socket: TcpStream, _: SocketAddr) {
        self.connections.retain(|connection| !connection.is_finished());
        // The oldest makes way, so that idle clients cannot lock the kubelet or the API server out.
        if self.connections.len() >= CONNECTION_LIMIT
            && let Some(oldest) = self.connections.pop_front()
        {
            oldest.abort();
        }
        let task = (self.serve_connection)(socket);
        self.connections.push_back(tokio::spawn(async move { drop(task.await) }));
    }
}
