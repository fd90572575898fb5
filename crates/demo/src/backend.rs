//! The demo's application, which answers each request with its version, and the clients that send
//! it traffic.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Empty, Full};
use hyper::{client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};

/// While it is set, v2 fails every request past the first few.
pub static IS_FAULTY: AtomicBool = AtomicBool::new(false);

/// The key under which [`count_answers`] counts responses that are not 2xx.
pub const FAILED: &str = "failed";
/// How many requests a faulty v2 answers before it starts to fail. The release's steps need more
/// than this in total, so the release meets the fault however fast the machine is.
const REQUESTS_BEFORE_FAULT: u64 = 60;
const VISITS_AT_ONCE: usize = 10;
const VISIT_PAUSE: Duration = Duration::from_millis(20);

/// Starts v1 or v2, and returns its port.
pub async fn start(version: &'static str) -> anyhow::Result<u16> {
    let faulty_requests = AtomicU64::new(0);
    serve(version, move || {
        let is_faulty = version == "v2" && IS_FAULTY.load(Ordering::Relaxed);
        is_faulty && faulty_requests.fetch_add(1, Ordering::Relaxed) >= REQUESTS_BEFORE_FAULT
    })
    .await
}

/// Starts a server on a free loopback port, and returns the port. It serves until the runtime ends,
/// and asks `fails` about each request.
pub async fn serve(
    version: &'static str,
    fails: impl Fn() -> bool + Send + Sync + 'static,
) -> anyhow::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let fails = Arc::new(fails);
    let answer = service_fn(move |_| {
        let mut response = Response::new(Full::<Bytes>::from(format!("{version}\n")));
        if fails() {
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        }
        async { Ok::<_, Infallible>(response) }
    });
    tokio::spawn(lodesman_serving::serve(listener, move |socket| {
        server::conn::http1::Builder::new().serve_connection(TokioIo::new(socket), answer.clone())
    }));
    Ok(port)
}

/// Sends `requests` requests on one connection, and counts them by the version that answered.
pub async fn count_answers(
    proxy: SocketAddr,
    cookie: Option<&str>,
    requests: usize,
) -> anyhow::Result<HashMap<String, usize>> {
    let stream = TokioIo::new(TcpStream::connect(proxy).await?);
    let (mut sender, connection) = client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let mut answers = HashMap::new();
    for _ in 0..requests {
        let mut request = Request::get("/").header(header::HOST, proxy.to_string());
        if let Some(cookie) = cookie {
            request = request.header(header::COOKIE, cookie);
        }
        sender.ready().await?;
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        let is_success = response.status().is_success();
        let body = response.into_body().collect().await?.to_bytes();
        let version = if is_success {
            String::from_utf8_lossy(&body).trim().to_owned()
        } else {
            FAILED.into()
        };
        *answers.entry(version).or_default() += 1;
    }
    Ok(answers)
}

/// Sends steady traffic until the proxy stops, and counts the failed requests in `failures`.
pub async fn visit_steadily(proxy: SocketAddr, failures: Arc<AtomicU64>) {
    while let Ok(answers) = count_answers(proxy, None, VISITS_AT_ONCE).await {
        failures.fetch_add(answers.get(FAILED).map_or(0, |&count| count as u64), Ordering::Relaxed);
        // Once the release is over, a trickle is enough.
        sleep(if IS_FAULTY.load(Ordering::Relaxed) { VISIT_PAUSE } else { 20 * VISIT_PAUSE }).await;
    }
}
