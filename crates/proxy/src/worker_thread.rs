//! Runs one worker: a thread with a single-threaded runtime, which starts a task for each socket
//! that it is handed.

use std::{io, rc::Rc, sync::Arc, thread::Thread, time::Duration};

use tokio::{net::TcpStream, runtime, sync::mpsc, task::spawn_local};

use crate::{
    accept, downstream,
    handover::{Handover, OpenPort},
    idle::IdleConnections,
    l4, panics,
    shared::Shared,
    worker::Worker,
};

const TIDY_INTERVAL: Duration = Duration::from_secs(1);

/// Starts the thread. A worker that is given `listeners` accepts connections for itself.
pub(crate) fn spawn(
    index: usize,
    shared: Arc<Shared>,
    mut inbox: mpsc::UnboundedReceiver<Handover>,
    listeners: Option<mpsc::UnboundedReceiver<OpenPort<std::net::TcpListener>>>,
    log_writer: Thread,
) -> io::Result<()> {
    let runtime =
        runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()?;
    let serve = async move |worker: Rc<Worker>, woken| {
        spawn_local(downstream::tend_idle(worker.clone(), woken));
        if let Some(listeners) = listeners {
            spawn_local(accept::serve(listeners, worker.shared.clone(), Some(worker.clone())));
        }
        let mut ticks = tokio::time::interval(TIDY_INTERVAL);
        loop {
            tokio::select! {
                Some(handover) = inbox.recv() => receive(&worker, handover),
                // A panic must not end this loop, since the worker would still be handed
                // connections.
                _ = ticks.tick() => panics::contain(|| worker.tidy()).unwrap_or_default(),
                () = worker.shared.stopped.cancelled() => return,
            }
        }
    };
    std::thread::Builder::new().name(format!("worker-{index}")).spawn(move || {
        let (idle, woken) = IdleConnections::new();
        let worker = Rc::new(Worker::new(index, shared, idle, log_writer));
        tokio::task::LocalSet::new()
            .block_on(&runtime, async { spawn_local(serve(worker, woken)).await })
    })?;
    Ok(())
}

fn receive(worker: &Rc<Worker>, handover: Handover) {
    worker.handle().note_received();
    match handover {
        Handover::CloseIdle => worker.pool.close_idle(),
        Handover::Connection(socket, accepted) => {
            if let Ok(socket) = TcpStream::from_std(socket) {
                accept::serve_connection(worker, socket, accepted);
            }
        }
        Handover::UdpPort(port) => drop(spawn_local(l4::udp::serve(port, worker.clone()))),
    }
}
