//! The state that one worker thread shares with no other: its backend pools, its view of the route
//! table and its random numbers. None of it needs a lock. `worker_thread` runs the thread.

use std::{cell::RefCell, sync::Arc, thread::Thread, time::Duration};

use arc_swap::{ArcSwap, Cache};
use lodesman_route::{Dealer, RouteTable};
use rand::{
    Rng, RngExt,
    distr::{Distribution, StandardUniform},
    rngs::StdRng,
};
use tokio::time::timeout;

use crate::{
    idle::IdleConnections,
    pipes::Pipes,
    pool::{GrpcPool, Pool},
    shared::{Shared, WorkerHandle},
};

/// A connection that is silent for this long counts as idle. A drain closes idle connections, and
/// sends busier ones `Connection: close` with their next response.
pub(crate) const QUIET: Duration = Duration::from_millis(500);

/// One thread's own state. Every connection and request on that thread holds a reference to it.
pub(crate) struct Worker {
    pub index: usize,
    pub shared: Arc<Shared>,
    pub dealer: RefCell<Dealer>,
    pub pool: Pool,
    pub grpc_pool: GrpcPool,
    pub idle: IdleConnections,
    pub pipes: Pipes,
    pub log_writer: Thread,
    table: RefCell<Cache<Arc<ArcSwap<RouteTable>>, Arc<RouteTable>>>,
    rng: RefCell<StdRng>,
}

impl Worker {
    pub fn new(
        index: usize,
        shared: Arc<Shared>,
        idle: IdleConnections,
        log_writer: Thread,
    ) -> Self {
        let mut rng: StdRng = rand::make_rng();
        Self {
            index,
            dealer: RefCell::new(Dealer::new(rng.next_u64())),
            pool: Pool::default(),
            grpc_pool: GrpcPool::default(),
            idle,
            pipes: Pipes::default(),
            log_writer,
            table: RefCell::new(Cache::new(shared.table.clone())),
            rng: RefCell::new(rng),
            shared,
        }
    }

    /// Calls `read` with the current route table. A closure cannot hold the table across an await,
    /// so a table that has been replaced is freed promptly.
    pub fn with_table<T>(&self, read: impl FnOnce(&RouteTable) -> T) -> T {
        read(self.table.borrow_mut().load())
    }

    pub fn handle(&self) -> &WorkerHandle {
        self.shared.workers.handle(self.index)
    }

    pub fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.rng.borrow_mut().random()
    }

    pub fn new_request_id(&self) -> [u8; 32] {
        let mut random = [0; 16];
        self.rng.borrow_mut().fill_bytes(&mut random);
        // The digits are random, so their order does not matter. Written this way, the loop
        // compiles to a few vector instructions.
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut id = [0; 32];
        for (at, byte) in random.into_iter().enumerate() {
            (id[at], id[at + 16]) = (digit(byte & 15), digit(byte >> 4));
        }
        id
    }

    /// Waits up to `limit` for `future`, but only for [`QUIET`] once a drain has begun.
    pub async fn timeout_or_drain<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let drained = async {
            self.shared.draining.cancelled().await;
            tokio::time::sleep(QUIET).await;
        };
        tokio::select! {
            biased;
            output = timeout(limit, future) => output.ok(),
            () = drained => None,
        }
    }

    /// Drops idle backend connections, and other state that has expired. Called once a second.
    pub fn tidy(&self) {
        self.with_table(|table| {
            let lifetime = table.settings.upstream_keepalive_time;
            self.pool.expire(table.settings.upstream_keepalive_timeout);
            self.grpc_pool.expire(table.settings.upstream_keepalive_timeout, lifetime);
            self.handle().series.lock().tidy(table);
        });
        self.pipes.close_idle();
        if self.index == 0 {
            self.shared.resolver.expire();
        }
    }
}
