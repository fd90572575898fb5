//! Checks a basic authentication password. Slow hashes such as bcrypt run on blocking threads and
//! queue by client and by host, so that guessing delays neither the worker nor other people's
//! logins.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use http::StatusCode;
use lodesman_route::{
    Reply, RequestHead, Route,
    policy::basic_auth::{PasswordHash, Users},
};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::cache::{Cache, CacheKey};

const CACHE_BYTES: usize = 4 << 20;
/// How long a correct password is remembered. The stored hash is part of the cache key, so a
/// changed password takes effect at once.
const LIFETIME: Duration = Duration::from_mins(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static GOOD: LazyLock<Cache<()>> = LazyLock::new(|| Cache::new(CACHE_BYTES));
/// How many hashes run at once for one host: half of the processors, and at most four.
static HOST_SHARE: LazyLock<usize> = LazyLock::new(|| {
    (std::thread::available_parallelism().map_or(1, NonZero::get) / 2).clamp(1, 4)
});
/// The hashes that run at once in all. It is twice a host's share, so that guessing at one host
/// leaves room for the others.
static HASHERS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * *HOST_SHARE));
static QUEUES: LazyLock<Mutex<HashMap<CacheKey, Weak<Semaphore>>>> = LazyLock::new(Mutex::default);

/// Whether the request has a correct password. An error is the answer if it could not be checked.
pub(super) async fn is_good(
    users: &Users,
    request: &RequestHead<'_>,
    route: &Route,
) -> Result<bool, Reply> {
    let Some((user, password)) = request.credentials() else { return Ok(false) };
    let Some((hash, is_own)) = users.hash_for(&user) else { return Ok(false) };
    if !hash.is_slow() {
        return Ok(hash.matches(&password) && is_own);
    }
    let key = CacheKey::of(&[&user, hash.as_bytes(), &password]);
    if is_own && GOOD.get(key, Instant::now()).is_some() {
        return Ok(true);
    }
    // A client's checks first queue behind each other. So its guesses take only one place in the
    // host's queue, and the many requests of one page need only one hash.
    let client =
        queue(CacheKey::of(&[request.client_text().as_bytes(), &route.id.to_le_bytes()]), 1);
    let host = queue(CacheKey::of(&[route.host.as_bytes()]), *HOST_SHARE);
    check(hash.clone(), password, is_own.then_some(key), [client, host]).await
}

/// The queue for `key`, which lets `width` checks through at once. It lasts while one is in it.
fn queue(key: CacheKey, width: usize) -> Arc<Semaphore> {
    let mut queues = QUEUES.lock();
    if let Some(queue) = queues.get(&key).and_then(Weak::upgrade) {
        return queue;
    }
    if queues.len() == queues.capacity() {
        queues.retain(|_, queue| queue.strong_count() > 0);
        // With as much room again, the next sweep is far off.
        let alive = queues.len();
        queues.reserve(alive);
    }
    let queue = Arc::new(Semaphore::new(width));
    queues.insert(key, Arc::downgrade(&queue));
    queue
}

/// `key` is `None` for an unknown user. That password is hashed anyway, so that timing does not
/// reveal which users exist.
async fn check(
    hash: Arc<PasswordHash>,
    password: Vec<u8>,
    key: Option<CacheKey>,
    [client, host]: [Arc<Semaphore>; 2],
) -> Result<bool, Reply> {
    let waiting = async {
        let client = client.acquire_owned().await;
        if key.and_then(|key| GOOD.get(key, Instant::now())).is_some() {
            return None;
        }
        Some((client, host.acquire_owned().await, HASHERS.acquire().await))
    };
    let busy = |_| Reply::new(StatusCode::SERVICE_UNAVAILABLE, "too many passwords await a check");
    let turn = timeout(LONGEST_WAIT, waiting).await.map_err(busy)?;
    let Some(turn) = turn else { return Ok(true) };
    // The thread holds the permits, since the hashing goes on even if the client hangs up.
    let hashing = spawn_blocking(move || {
        let is_match = hash.matches(&password);
        let good = key.filter(|_| is_match);
        good.inspect(|key| GOOD.put(*key, (), 0, Instant::now(), LIFETIME));
        drop(turn);
        good.is_some()
    });
    hashing.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR.into())
}
