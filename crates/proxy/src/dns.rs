//! Keeps the addresses of names for all workers: those of ExternalNames, auth servers and mirrors.
//!
//! An answer is used for its TTL and then asked for again. While the name server fails, the last
//! good answer stays in use, so an outage costs only the names that were never looked up.

mod lookup;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use lodesman_route::{AddressGuard, Endpoint, Name, Rotation};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::lookup::DnsConfig;
use self::lookup::{Lookup, LookupResult};

/// The least time for which an answer is used. A lookup that failed is also repeated after this.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const LONGEST_TTL: Duration = Duration::from_mins(5);
/// How long requests wait for a new answer when there is an older one to go by.
const REFRESH_PATIENCE: Duration = Duration::from_millis(250);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
/// A name that no request has needed for this long is forgotten.
const MEMORY: Duration = Duration::from_hours(1);
/// Under a wildcard rule, a URL with `$host` lets clients make up any number of names. At these
/// limits the least recently used name, or the oldest lookup, is dropped. So lookups that hang
/// cannot keep other names out.
const NAME_LIMIT: usize = 4096;
const LOOKUP_LIMIT: usize = 256;

#[derive(Clone)]
pub(crate) struct Resolver(Arc<Inner>);

struct Inner {
    lookup: Lookup,
    names: Mutex<HashMap<Name, Entry>>,
}

struct Entry {
    /// Never an empty list. An error says why there is no address.
    addresses: Result<Arc<[IpAddr]>, String>,
    fresh_until: Instant,
    /// The latest lookup got no answer. While older addresses are known, requests use them without
    /// waiting for the next lookup.
    is_failing: bool,
    /// When the lookup under way began. Its token is cancelled when it ends, or to end it.
    pending: Option<(Instant, CancellationToken)>,
    last_used: Instant,
    rotation: Arc<Rotation>,
}

/// The addresses of a name that may be dialled.
pub(crate) struct Resolved {
    /// Never empty.
    pub endpoints: Vec<Endpoint>,
    /// For callers that have no Service, and so no rotation of their own.
    pub rotation: Arc<Rotation>,
}

impl Resolver {
    pub fn new(config: &DnsConfig) -> io::Result<Self> {
        Ok(Self(Arc::new(Inner { lookup: Lookup::new(config)?, names: Mutex::default() })))
    }

    /// Called once a second.
    pub fn expire(&self) {
        let now = Instant::now();
        self.0.names.lock().retain(|_, entry| match entry.addresses {
            _ if entry.pending.is_some() => true,
            Ok(_) => now.duration_since(entry.last_used) < MEMORY,
            Err(_) => now < entry.fresh_until,
        });
    }

    /// Returns the addresses of `host` that `guard` allows. Callers dial exactly these, so a DNS
    /// change between the check and the connect cannot bypass the guard.
    pub async fn resolve(
        &self,
        host: &Name,
        port: u16,
        guard: AddressGuard,
    ) -> io::Result<Resolved> {
        let (found, rotation) = match host.parse::<IpAddr>() {
            Ok(address) => ([address].into(), Arc::default()),
            Err(_) => self.addresses(host).await.map_err(io::Error::other)?,
        };
        let allowed = found.iter().filter(|address| guard.refusal(**address).is_none());
        let endpoints: Vec<_> =
            allowed.map(|address| Endpoint::Address(SocketAddr::new(*address, port))).collect();
        if endpoints.is_empty() {
            let refusal = found.first().and_then(|address| guard.refusal(*address));
            return Err(io::Error::other(refusal.unwrap_or("the name has no address")));
        }
        Ok(Resolved { endpoints, rotation })
    }

    async fn addresses(&self, host: &Name) -> Result<(Arc<[IpAddr]>, Arc<Rotation>), String> {
        if let Some((patience, done)) = self.refresh(host) {
            let _elapsed = timeout(patience, done.cancelled()).await;
        }
        let names = self.0.names.lock();
        let entry = names.get(host).ok_or("too many names are being looked up")?;
        Ok((entry.addresses.clone()?, entry.rotation.clone()))
    }

    /// Starts a lookup if one is due. Returns how long to wait for it, if at all.
    fn refresh(&self, host: &Name) -> Option<(Duration, CancellationToken)> {
        let (mut names, now) = (self.0.names.lock(), Instant::now());
        let is_due = |entry: &Entry| entry.pending.is_none() && now >= entry.fresh_until;
        if names.get(host).is_none_or(is_due) {
            make_room(&mut names);
            let done = CancellationToken::new();
            let entry = names.entry(host.clone()).or_insert_with(|| Entry::new(now));
            entry.pending = Some((now, done.clone()));
            tokio::spawn(self.0.clone().look_up(host.clone(), done));
        }
        let entry = names.get_mut(host)?;
        entry.last_used = now;
        let (began, done) = entry.pending.as_ref()?;
        let patience = match entry.addresses {
            Ok(_) if entry.is_failing => return None,
            Ok(_) => REFRESH_PATIENCE.checked_sub(now.duration_since(*began))?,
            Err(_) => LOOKUP_TIMEOUT,
        };
        Some((patience, done.clone()))
    }
}

fn make_room(names: &mut HashMap<Name, Entry>) {
    let pending = names.values_mut().filter(|entry| entry.pending.is_some());
    let mut pending: Vec<_> = pending.collect();
    if pending.len() >= LOOKUP_LIMIT {
        let oldest = pending.iter_mut().min_by_key(|entry| entry.pending.as_ref().map(|it| it.0));
        if let Some((_, done)) = oldest.and_then(|entry| entry.pending.take()) {
            done.cancel();
        }
    }
    if names.len() >= NAME_LIMIT {
        let idle = names.iter().filter(|(_, entry)| entry.pending.is_none());
        let least = idle.min_by_key(|(_, entry)| (entry.addresses.is_ok(), entry.last_used));
        if let Some(name) = least.map(|(name, _)| name.clone()) {
            names.remove(&name);
        }
    }
}

impl Inner {
    async fn look_up(self: Arc<Self>, host: Name, done: CancellationToken) {
        let asking = timeout(LOOKUP_TIMEOUT, self.lookup.search(&host));
        let Some(outcome) = done.run_until_cancelled(asking).await else { return };
        let outcome = outcome.unwrap_or_else(|_| {
            LookupResult::Failed("the name server did not answer in time".into())
        });
        if let Some(entry) = self.names.lock().get_mut(&host).filter(|_| !done.is_cancelled()) {
            entry.settle(&host, outcome);
        }
        done.cancel();
    }
}

impl Entry {
    fn new(now: Instant) -> Self {
        Self {
            addresses: Err("the name server has not answered".into()),
            fresh_until: now,
            is_failing: false,
            pending: None,
            last_used: now,
            rotation: Arc::default(),
        }
    }

    fn settle(&mut self, host: &str, outcome: LookupResult) {
        let was_failing = self.is_failing;
        self.is_failing = matches!(outcome, LookupResult::Failed(_));
        let mut lifetime = SHORTEST_TTL;
        match outcome {
            LookupResult::Found(mut addresses, ttl) => {
                // Name servers shuffle their answers, which would disturb the round robin.
                addresses.sort_unstable();
                addresses.dedup();
                self.addresses = Ok(addresses.into());
                lifetime = ttl.clamp(SHORTEST_TTL, LONGEST_TTL);
            }
            LookupResult::Missing => self.addresses = Err("the name has no address".into()),
            LookupResult::Failed(cause) if self.addresses.is_err() => {
                self.addresses = Err(format!("the name cannot be looked up: {cause}"));
            }
            LookupResult::Failed(_) if was_failing => {}
            LookupResult::Failed(cause) => {
                tracing::warn!("cannot look up {host}, so its last addresses stay in use: {cause}");
            }
        }
        (self.pending, self.fresh_until) = (None, Instant::now() + lifetime);
    }
}
