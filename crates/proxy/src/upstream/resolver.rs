//! Finds the addresses of names, so that a name server's outage costs only the requests that need it.

use std::{
    cell::RefCell,
    io,
    net::{IpAddr, ToSocketAddrs},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use lodesman_objects::Name;
use tokio::{
    sync::{Semaphore, SetOnce},
    task::spawn_blocking,
};

/// The system's resolver does not tell a record's lifetime.
const LIFETIME: Duration = Duration::from_secs(5);
/// A lookup cannot be cancelled, and shares the worker's threads with the disk and with passwords.
const LOOKUP_LIMIT: usize = 8;

/// One worker's. All who ask for a name share one lookup.
pub(crate) struct Resolver {
    names: RefCell<HashMap<Name, Arc<SetOnce<Found>>>>,
    turns: Arc<Semaphore>,
}

struct Found {
    addresses: Result<Vec<IpAddr>, String>,
    at: Instant,
}

impl Resolver {
    pub fn new() -> Self {
        Self { names: RefCell::default(), turns: Arc::new(Semaphore::new(LOOKUP_LIMIT)) }
    }

    /// Called once a second, so a failure is kept for no longer than that.
    pub fn expire(&self) {
        let is_fresh = |found: &Found| found.addresses.is_ok() && found.at.elapsed() < LIFETIME;
        self.names.borrow_mut().retain(|_, lookup| lookup.get().is_none_or(is_fresh));
    }

    pub(super) async fn resolve(&self, host: &Name) -> io::Result<Vec<IpAddr>> {
        let ask_system = |host: &str| Ok((host, 0).to_socket_addrs()?.map(|it| it.ip()).collect());
        match host.parse() {
            Ok(address) => Ok(vec![address]),
            Err(_) => self.resolve_with(host, ask_system).await,
        }
    }

    async fn resolve_with(
        &self,
        host: &Name,
        ask: impl FnOnce(&str) -> io::Result<Vec<IpAddr>> + Send + 'static,
    ) -> io::Result<Vec<IpAddr>> {
        let known = self.names.borrow().get(host).cloned();
        let lookup = match known {
            Some(lookup) => lookup,
            None => {
                let turn = self.turns.clone().acquire_owned().await;
                let start = || {
                    let (host, lookup) = (host.clone(), Arc::new(SetOnce::new()));
                    let answer = lookup.clone();
                    spawn_blocking(move || {
                        let addresses = ask(&host).map_err(|error| error.to_string());
                        drop((answer.set(Found { addresses, at: Instant::now() }), turn));
                    });
                    lookup
                };
                self.names.borrow_mut().entry(host.clone()).or_insert_with(start).clone()
            }
        };
        lookup.wait().await.addresses.clone().map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use std::{net::Ipv4Addr, sync::mpsc};

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_name_that_hangs_takes_one_lookup_and_its_failure_is_soon_forgotten() {
        let (resolver, slow) = (Resolver::new(), Name::from("slow"));
        let found = |_: &str| Ok(vec![Ipv4Addr::LOCALHOST.into()]);
        let (release, released) = mpsc::channel::<()>();
        let hang = move |_: &str| Err(io::Error::other(released.recv().unwrap_err()));
        assert!(timeout(Duration::ZERO, resolver.resolve_with(&slow, hang)).await.is_err());
        for _ in 0..2 * LOOKUP_LIMIT {
            resolver.expire();
            assert!(timeout(Duration::ZERO, resolver.resolve_with(&slow, found)).await.is_err());
        }
        assert_eq!(resolver.turns.available_permits(), LOOKUP_LIMIT - 1);
        assert!(resolver.resolve_with(&"other".into(), found).await.is_ok());

        drop(release);
        assert!(resolver.resolve_with(&slow, found).await.is_err());
        resolver.expire();
        assert_eq!(resolver.resolve_with(&slow, found).await.unwrap(), [Ipv4Addr::LOCALHOST]);
    }
}
