//! Checks a password without holding up a worker, or other people's logins.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use http::StatusCode;
use lodesman_routing::{
    RequestHead,
    policy::basic_auth::{PasswordHash, Users},
};
use tokio::{
    sync::{Mutex, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use super::cache::{Cache, Key};

const CACHE_BYTES: usize = 4 << 20;
/// The hash is part of the key, so this does not delay a change of password.
const LIFETIME: Duration = Duration::from_mins(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LANE_COUNT: usize = 256;

static GOOD: LazyLock<Cache<()>> = LazyLock::new(|| Cache::new(CACHE_BYTES));
/// Half of the processors, but no more than leave threads for DNS and the disk.
static HASHERS: LazyLock<Semaphore> = LazyLock::new(|| {
    let processors = std::thread::available_parallelism().map_or(1, NonZero::get);
    Semaphore::new((processors / 2).clamp(1, 8))
});
/// A client's checks for one route queue behind each other first, so a flood of guesses takes one
/// place in the queue for the hashers, and a page's many requests need one hash.
static LANES: [Mutex<()>; LANE_COUNT] = [const { Mutex::const_new(()) }; LANE_COUNT];

/// An error is the status for a client whose password could not be checked.
pub(super) async fn is_good(
    users: &Users,
    request: &RequestHead<'_>,
    route: u64,
) -> Result<bool, StatusCode> {
    let Some((user, password)) = request.credentials() else { return Ok(false) };
    let Some((hash, is_own)) = users.hash_for(&user) else { return Ok(false) };
    if !hash.is_slow() {
        return Ok(hash.matches(&password) && is_own);
    }
    let key = Key::of(&[&user, hash.as_bytes(), &password]);
    if is_own && GOOD.get(key, Instant::now()).is_some() {
        return Ok(true);
    }
    let lane = Key::of(&[request.client_text().as_bytes(), &route.to_le_bytes()]);
    check(hash.clone(), password, is_own.then_some(key), &LANES[lane.spread(LANE_COUNT)]).await
}

/// `key` is `None` for a stranger, whose password is hashed only to take the same time.
async fn check(
    hash: Arc<PasswordHash>,
    password: Vec<u8>,
    key: Option<Key>,
    lane: &'static Mutex<()>,
) -> Result<bool, StatusCode> {
    let queue = async {
        let lane = lane.lock().await;
        if key.and_then(|key| GOOD.get(key, Instant::now())).is_some() {
            return None;
        }
        Some((lane, HASHERS.acquire().await))
    };
    let turn = timeout(LONGEST_WAIT, queue).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let Some(turn) = turn else { return Ok(true) };
    // The thread holds the turn, as the work goes on when a client hangs up.
    let hashing = spawn_blocking(move || {
        let is_match = hash.matches(&password);
        let good = key.filter(|_| is_match);
        good.inspect(|key| GOOD.put(*key, (), 0, Instant::now(), LIFETIME));
        drop(turn);
        good.is_some()
    });
    hashing.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
