//! Keeps the number of workers at what the flag `--workers` or the setting `worker-processes` says.
//!
//! The setting comes with the route table, so it can change at any time. A higher number starts more
//! threads. With a lower one, the surplus workers get no new connections, but go on serving those
//! that they have. No thread ends before the proxy does, so no count is lost.

use std::{
    io,
    net::TcpListener,
    num::NonZeroUsize,
    sync::Arc,
    thread::{Thread, available_parallelism},
    vec,
};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    accept,
    handover::{Handover, OpenPort},
    shared::{Shared, WorkerHandle, Workers},
    worker_thread,
};

/// The setting may ask for this many workers, or for as many as there are CPUs if that is more.
const LEAST_CAPACITY: usize = 64;

type Ports = UnboundedReceiver<OpenPort<TcpListener>>;

pub(crate) struct WorkerCount {
    flag: Option<NonZeroUsize>,
    cpus: usize,
    /// The setting that was last followed. It is `None` until the first table.
    followed: Option<Option<NonZeroUsize>>,
    /// The inboxes of the workers that have not started.
    inboxes: vec::IntoIter<UnboundedReceiver<Handover>>,
}

impl WorkerCount {
    /// Also returns the handles of all the workers that it can start.
    pub fn new(flag: Option<NonZeroUsize>) -> (Self, Workers) {
        let cpus = available_parallelism().map_or(1, NonZeroUsize::get);
        let capacity = flag.map_or(cpus.max(LEAST_CAPACITY), NonZeroUsize::get);
        let (senders, inboxes): (Vec<_>, Vec<_>) =
            (0..capacity).map(|_| unbounded_channel()).unzip();
        let workers = Workers::new(senders.into_iter().map(WorkerHandle::new).collect());
        (Self { flag, cpus, followed: None, inboxes: inboxes.into_iter() }, workers)
    }

    /// Starts accepting on `ports`, and the workers that the flag asks for. Without the flag it
    /// starts one, since the setting is not known yet.
    pub fn start(&mut self, shared: &Arc<Shared>, ports: Ports, log: &Thread) -> io::Result<()> {
        let mut ports = Some(ports);
        if let Some(ports) = ports.take_if(|_| self.flag.map_or(self.cpus, NonZeroUsize::get) > 1) {
            accept::spawn(ports, shared.clone())?;
        }
        self.resize(self.flag.map_or(1, NonZeroUsize::get), shared, ports, log)
    }

    /// Follows the setting of a new route table.
    pub fn follow(&mut self, setting: Option<NonZeroUsize>, shared: &Arc<Shared>, log: &Thread) {
        if self.followed.replace(setting) == Some(setting) {
            return;
        }
        if let Some(flag) = self.flag {
            if let Some(setting) = setting.filter(|setting| *setting != flag) {
                tracing::warn!(
                    "`worker-processes` is {setting}, but --workers {flag} overrides it"
                );
            }
            return;
        }
        let wanted = setting.map_or(self.cpus, NonZeroUsize::get);
        if let Err(error) = self.resize(wanted, shared, None, log) {
            tracing::error!("cannot start a worker, and will start no more: {error}");
        }
        match shared.workers.active() {
            active if active < wanted => {
                tracing::warn!("there can be only {active} of the {wanted} `worker-processes`");
            }
            active => tracing::info!("workers that take new connections: {active}"),
        }
    }

    fn resize(
        &mut self,
        wanted: usize,
        shared: &Arc<Shared>,
        mut ports: Option<Ports>,
        log: &Thread,
    ) -> io::Result<()> {
        let indexes = shared.workers.len()..wanted;
        let outcome = indexes.zip(&mut self.inboxes).try_for_each(|(index, inbox)| {
            shared.budgets.set_workers(index + 1);
            worker_thread::spawn(index, shared.clone(), inbox, ports.take(), log.clone())
                .map(|()| shared.workers.note_started())
        });
        if outcome.is_err() {
            // The failed worker's inbox is gone, and the workers that run can have no gap.
            self.inboxes = vec::IntoIter::default();
        }
        shared.workers.set_active(wanted);
        outcome
    }
}
