//! Lets clients resume TLS sessions, from a cache or by tickets.
//!
//! A resumed handshake asks for no certificate. So each session is stored together with the id of
//! the client certificate settings under which it began, and is resumed only under the same. rustls
//! itself checks that the server's name is the same. The certificate of a resumed session is then
//! verified like any other, at the connection's first request.

mod cache;
mod tickets;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, UNIX_EPOCH},
};

use arc_swap::ArcSwap;
use lodesman_route::{ClientAuth, settings::tls::SessionSettings};
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    server::{ProducesTickets, StoresServerSessions},
};

use self::cache::Cache;

/// The largest session that can be resumed. A session includes the client's chain, whose size the
/// client chooses.
const SESSION_LIMIT: usize = 6 << 10;
/// The longest life that a ticket may announce (RFC 8446, section 4.6.1).
const LONGEST_TICKET_LIFE: Duration = Duration::from_hours(7 * 24);

/// The sessions of all workers. A change of the settings replaces the store, and so forgets them.
#[derive(Default)]
pub(crate) struct Sessions(ArcSwap<Store>);

#[derive(Debug, Default)]
struct Store {
    settings: SessionSettings,
    cache: Mutex<Cache>,
    /// Keys that never leave this process, if tickets are on.
    own_keys: Option<Arc<dyn ProducesTickets>>,
    /// The ConfigMap's key, which all replicas have.
    shared_key: Option<Arc<dyn ProducesTickets>>,
}

/// One handshake's view of the store.
#[derive(Debug)]
struct Resumption {
    store: Arc<Store>,
    /// The id of the client certificate settings, if a certificate is asked for.
    demands: Option<u64>,
    /// When the full handshake was made, in milliseconds since the Unix epoch. A resumed session
    /// hands this on to its successors, so that a client cannot prolong it for ever.
    began: AtomicU64,
}

impl Sessions {
    /// Follows the settings of a new route table.
    pub fn follow(&self, settings: &SessionSettings) {
        if self.0.load().settings == *settings {
            return;
        }
        let mut store = Store { settings: settings.clone(), ..Store::default() };
        if settings.uses_tickets {
            store.own_keys = tickets::rotating(settings.timeout);
            store.shared_key = settings.ticket_key.as_ref().and_then(tickets::fixed);
            if store.own_keys.is_none() {
                tracing::error!("cannot make a key for TLS session tickets");
            }
        }
        self.0.store(Arc::new(store));
    }

    /// Sets up the configuration of one handshake. It must allow no resumption so far.
    pub fn allow_resumption(&self, config: &mut ServerConfig, client_auth: Option<&ClientAuth>) {
        // Here the handshake is the check, and a resumed one would let in an expired certificate.
        if client_auth.is_some_and(|auth| auth.required.fails_handshake) {
            return;
        }
        let resumption = Arc::new(Resumption {
            store: self.0.load_full(),
            demands: client_auth.map(|auth| auth.id),
            began: AtomicU64::new(now()),
        });
        config.session_storage = resumption.clone();
        config.ticketer = resumption;
    }
}

impl Resumption {
    /// Whoever can read the ConfigMap could forge a ticket that holds anybody's certificate. So
    /// its key is not used where a certificate is asked for.
    fn keys(&self) -> Option<&Arc<dyn ProducesTickets>> {
        let shared = self.store.shared_key.as_ref().filter(|_| self.demands.is_none());
        shared.or(self.store.own_keys.as_ref())
    }

    fn scope(&self) -> [u8; 8] {
        self.demands.unwrap_or(0).to_be_bytes()
    }

    /// What is left of the time of a session that began then.
    fn time_left(&self, began: u64) -> Duration {
        let age = Duration::from_millis(now().saturating_sub(began));
        self.store.settings.timeout.saturating_sub(age)
    }

    /// Puts the conditions of its resumption in front of rustls's session.
    fn wrap(&self, session: &[u8]) -> Option<Vec<u8>> {
        let began = self.began.load(Relaxed).to_be_bytes();
        (session.len() <= SESSION_LIMIT).then(|| [&self.scope()[..], &began, session].concat())
    }

    /// Returns rustls's session, if this handshake meets the conditions.
    fn admit(&self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (began, session) = wrapped.strip_prefix(&self.scope())?.split_first_chunk()?;
        let began = u64::from_be_bytes(*began);
        (!self.time_left(began).is_zero()).then(|| {
            self.began.fetch_min(began, Relaxed);
            session.to_vec()
        })
    }
}

impl StoresServerSessions for Resumption {
    fn put(&self, id: Vec<u8>, session: Vec<u8>) -> bool {
        let Store { settings, cache, .. } = &*self.store;
        let wrapped = self.can_cache().then(|| self.wrap(&session)).flatten();
        wrapped.is_some_and(|wrapped| cache.lock().put(&id, wrapped, settings.cache_size))
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.admit(self.store.cache.lock().get(id)?)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        let wrapped = self.store.cache.lock().take(id)?;
        self.admit(&wrapped)
    }

    fn can_cache(&self) -> bool {
        self.store.settings.uses_cache
    }
}

impl ProducesTickets for Resumption {
    fn enabled(&self) -> bool {
        self.keys().is_some()
    }

    fn lifetime(&self) -> u32 {
        let left = self.time_left(self.began.load(Relaxed)).min(LONGEST_TICKET_LIFE);
        left.as_millis().div_ceil(1000) as u32
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        self.keys()?.encrypt(&self.wrap(session)?)
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        self.admit(&self.keys()?.decrypt(ticket)?)
    }
}

/// The time of day, and not a monotonic clock's, because other replicas read it too.
fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
