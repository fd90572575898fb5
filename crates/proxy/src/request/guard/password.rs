//! Checks a password without holding up a worker, or other people's logins.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use http::StatusCode;
use lodesman_routing::{
    RequestHead, Route,
    policy::basic_auth::{PasswordHash, Users},
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::cache::{Cache, Key};

const CACHE_BYTES: usize = 4 << 20;
/// The hash is part of the key, so this does not delay a change of password.
const LIFETIME: Duration = Duration::from_mins(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static GOOD: LazyLock<Cache<()>> = LazyLock::new(|| Cache::new(CACHE_BYTES));
/// How many hashes run at once for one host: half of the processors, and at most four.
static HOST_SHARE: LazyLock<usize> = LazyLock::new(|| {
    (std::thread::available_parallelism().map_or(1, NonZero::get) / 2).clamp(1, 4)
});
/// Twice a host's share, so that guesses at one host leave hashers free for the others.
static HASHERS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * *HOST_SHARE));
static LANES: LazyLock<Mutex<HashMap<Key, Weak<Semaphore>>>> = LazyLock::new(Mutex::default);

/// An error is the status for a client whose password could not be checked.
pub(super) async fn is_good(
    users: &Users,
    request: &RequestHead<'_>,
    route: &Route,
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
    // A client's checks queue behind each other first, so its guesses take one place in the host's
    // queue, and a page's many requests need one hash.
    let client = lane(Key::of(&[request.client_text().as_bytes(), &route.id.to_le_bytes()]), 1);
    let host = lane(Key::of(&[route.host.as_bytes()]), *HOST_SHARE);
    check(hash.clone(), password, is_own.then_some(key), [client, host]).await
}

/// The queue for `key`, which lets `width` checks through at once. It lasts while one is in it.
fn lane(key: Key, width: usize) -> Arc<Semaphore> {
    let mut lanes = LANES.lock();
    if let Some(lane) = lanes.get(&key).and_then(Weak::upgrade) {
        return lane;
    }
    if lanes.len() == lanes.capacity() {
        lanes.retain(|_, lane| lane.strong_count() > 0);
        // With as much room again, the next sweep is far off.
        let alive = lanes.len();
        lanes.reserve(alive);
    }
    let lane = Arc::new(Semaphore::new(width));
    lanes.insert(key, Arc::downgrade(&lane));
    lane
}

/// `key` is `None` for a stranger, whose password is hashed only to take the same time.
async fn check(
    hash: Arc<PasswordHash>,
    password: Vec<u8>,
    key: Option<Key>,
    [client, host]: [Arc<Semaphore>; 2],
) -> Result<bool, StatusCode> {
    let queue = async {
        let client = client.acquire_owned().await;
        if key.and_then(|key| GOOD.get(key, Instant::now())).is_some() {
            return None;
        }
        Some((client, host.acquire_owned().await, HASHERS.acquire().await))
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
