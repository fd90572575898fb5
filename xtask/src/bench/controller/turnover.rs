//! HTTPRoutes that come and go beside those that stay: what clients lose meanwhile, and how soon
//! the new ones get their status.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use lodesman_testkit::Load;
use lodesman_testkit::cluster::path_of;
use tokio::time::{sleep, timeout};

use super::estate::{self, Estate, FIRST_VISITOR, Side};
use super::probe::Probe;

pub struct Churn {
    pub requests: usize,
    pub failures: usize,
}

pub struct Batch {
    /// How long the API server took to create the routes, while the contender ran.
    pub create_seconds: f64,
    /// From the first creation to the last status. `None` if that missed the deadline.
    pub status_seconds: Option<f64>,
}

/// How often a route is created, one is edited and one is deleted. It is even, so that
/// the edits cancel out.
const CHURN_ROUNDS: u32 = 200;

/// Sends requests to the route that is edited, which is the first, and to one that nobody touches.
/// `None` if the last change has not taken effect by the deadline. The first route ends on `side`,
/// where it starts.
pub async fn churn(
    address: SocketAddr,
    estate: &Estate<'_>,
    mut side: Side,
    deadline: Duration,
) -> Option<Churn> {
    let loads = [0, estate.size() - 1]
        .map(|index| Load::paced(address, &estate::request(index), 2, Duration::from_millis(2)));
    let last = FIRST_VISITOR + CHURN_ROUNDS - 1;
    for visitor in FIRST_VISITOR..=last {
        side = side.other();
        estate.edit(0, side).await;
        if visitor > FIRST_VISITOR {
            estate.delete_visitor(visitor - 1).await;
        }
        estate.create_visitors(visitor..visitor + 1).await;
        sleep(Duration::from_millis(20)).await;
    }
    let mut probe = Probe::new(address);
    let applied = timeout(deadline, probe.wait_for(last, Side::New, Instant::now())).await;

    let mut churn = Churn { requests: 0, failures: 0 };
    for load in loads {
        let report = load.finish().await;
        for (failure, count) in &report.failures {
            eprintln!("  {count} failed: {failure}");
        }
        churn.failures += report.failures.values().sum::<usize>();
        churn.requests += report.served.values().chain(report.failures.values()).sum::<usize>();
    }
    estate.delete_visitor(last).await;
    applied.ok().map(|_| churn)
}

/// Creates `count` routes at once, and leaves them there.
pub async fn batch(estate: &Estate<'_>, controller: &str, count: u32, deadline: Duration) -> Batch {
    let began = Instant::now();
    let create_seconds = create(estate, count).await;
    let written = timeout(deadline, all_accepted(estate, controller)).await;
    Batch { create_seconds, status_seconds: written.ok().map(|at| (at - began).as_secs_f64()) }
}

/// Returns the seconds that it took.
pub async fn create(estate: &Estate<'_>, count: u32) -> f64 {
    let began = Instant::now();
    estate.create_visitors(FIRST_VISITOR..FIRST_VISITOR + count).await;
    began.elapsed().as_secs_f64()
}

/// Returns when the list was asked for that showed every visitor accepted.
///
/// A list takes CPU from the API server that the contender needs. So between lists, only the last
/// of the routes that still wait is polled.
async fn all_accepted(estate: &Estate<'_>, controller: &str) -> Instant {
    loop {
        let asked = Instant::now();
        let routes = estate.visitors().await;
        let is_waiting = |route: &&_| estate::acceptance(route, controller).is_none();
        let Some(waiting) = routes.iter().rfind(is_waiting) else { return asked };
        estate.accepted(&path_of(waiting), controller).await;
    }
}
