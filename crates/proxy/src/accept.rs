//! Accepts connections on the ports that `listeners` has opened, and gives each to the worker that
//! has the fewest.
//!
//! With several workers this runs on a thread of its own, so that a busy worker cannot delay the
//! others' connections. A lone worker accepts for itself, which saves waking a second thread.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    rc::Rc,
    sync::{Arc, atomic::Ordering},
};

use lodesman_route::{ListenerId, ListenerProtocol};
use lodesman_serving::AcceptHandler;
use tokio::{
    net::TcpStream,
    runtime,
    sync::mpsc::UnboundedReceiver,
    task::{LocalSet, spawn_local},
};

use crate::{
    downstream,
    handover::{Accepted, ConnectionPermit, Handover, OpenPort},
    l4,
    shared::{Shared, WorkerHandle},
    worker::Worker,
};

/// Distributes the connections of one port among the workers.
struct Dispatcher {
    shared: Arc<Shared>,
    listener: ListenerId,
    port: u16,
    /// Set if this runs on the first worker's thread, as it does when no other is expected.
    local: Option<Rc<Worker>>,
}

/// Accepts for the workers on a thread of its own.
pub(crate) fn spawn(
    listeners: UnboundedReceiver<OpenPort<TcpListener>>,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let run = move || LocalSet::new().block_on(&runtime, serve(listeners, shared, None));
    std::thread::Builder::new().name("accept".into()).spawn(run).map(drop)
}

/// Accepts on each listener that arrives, until the proxy stops.
pub(crate) async fn serve(
    mut listeners: UnboundedReceiver<OpenPort<TcpListener>>,
    shared: Arc<Shared>,
    local: Option<Rc<Worker>>,
) {
    while let Some(Some(listener)) = shared.stopped.run_until_cancelled(listeners.recv()).await {
        let OpenPort { socket, listener, number: port, removed, open, bound } = listener;
        let dispatcher =
            Dispatcher { shared: shared.clone(), listener, port, local: local.clone() };
        spawn_local(async move {
            removed.run_until_cancelled(dispatcher.run(socket)).await;
            drop((open, bound));
        });
    }
}

impl Dispatcher {
    /// Runs until the drain begins.
    async fn run(mut self, socket: TcpListener) {
        let shared = self.shared.clone();
        let socket = match tokio::net::TcpListener::from_std(socket) {
            Ok(socket) => socket,
            Err(error) => return tracing::error!("cannot wait for connections: {error}"),
        };
        let serve = async {
            shared.opened.cancelled().await;
            lodesman_serving::accept(&socket, &mut self).await
        };
        shared.draining.run_until_cancelled(serve).await;
        // Closing the listener would reset the connections that wait in the kernel's backlog, so
        // those are accepted first.
        let Ok(socket) = socket.into_std() else { return };
        while let Ok((socket, peer)) = socket.accept() {
            if let Ok(socket) =
                socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket))
            {
                self.admit(socket, peer);
            }
        }
    }
}

impl AcceptHandler for Dispatcher {
    fn check_room(&self) -> Result<(), String> {
        self.shared.budgets.check_room_for_client()
    }

    fn make_room(&mut self) {
        self.shared.workers.iter().for_each(|worker| worker.send(Handover::CloseIdle));
    }

    fn admit(&mut self, socket: TcpStream, peer: SocketAddr) {
        let (chosen, permit) = choose_worker(&self.shared);
        let accepted = Accepted { peer, listener: self.listener, port: self.port, permit };
        if let Some(worker) = self.local.as_ref().filter(|it| std::ptr::eq(it.handle(), chosen)) {
            serve_connection(worker, socket, accepted);
        } else if let Ok(socket) = socket.into_std() {
            chosen.send(Handover::Connection(socket, accepted));
        }
    }
}

/// Starts the task that serves a connection. It must be called on the worker's own thread.
pub(crate) fn serve_connection(worker: &Rc<Worker>, socket: TcpStream, accepted: Accepted) {
    match accepted.listener.protocol {
        ListenerProtocol::Tcp => {
            let route = worker.with_table(|table| {
                table.listener(accepted.listener)?.servers.as_ref()?.stream().cloned()
            });
            match route {
                Some(route) => {
                    spawn_local(l4::routes::serve(worker.clone(), socket, accepted, route))
                }
                None => spawn_local(l4::tcp::serve(worker.clone(), socket, accepted)),
            }
        }
        _ => spawn_local(downstream::serve(worker.clone(), socket, accepted)),
    };
}

/// Picks the worker with the fewest connections, preferring those that are not stuck.
fn choose_worker(shared: &Shared) -> (&WorkerHandle, ConnectionPermit) {
    let load = |index: &usize| {
        let handle = shared.workers.handle(*index);
        let counts = [&*handle.connections, &handle.accepted];
        (handle.is_stuck(), counts.map(|count| count.load(Ordering::Relaxed)))
    };
    let index = (0..shared.workers.active()).min_by_key(load).unwrap_or(0);
    let chosen = shared.workers.handle(index);
    let earlier = chosen.accepted.fetch_add(1, Ordering::Relaxed);
    let serial = earlier * shared.workers.capacity() as u64 + index as u64 + 1;
    (chosen, ConnectionPermit::new(serial, chosen.connections.clone(), shared.open.token()))
}
