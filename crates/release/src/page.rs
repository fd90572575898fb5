//! Serves the read-only page.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, uri::Authority};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use crate::{Measured, Monitor, Site, Status, record::Mark};

const PAUSE: Duration = Duration::from_secs(1);
const WINDOW: Duration = Duration::from_secs(3);
const HISTORY_MILLISECONDS: i64 = 30 * 60 * 1000;
const QUESTION_LIMIT: usize = 32 << 10;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const TEXT: &str = "text/plain; charset=utf-8";

/// Takes a request's line, `[METHOD] URL`, and its header lines. It may block.
pub type Explainer = Box<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

struct Page {
    address: SocketAddr,
    title: String,
    explainer: Explainer,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    status: Option<Status>,
    /// Why the status is out of date.
    failure: Option<String>,
    points: VecDeque<Point>,
}

#[derive(Serialize)]
struct Point {
    milliseconds: i64,
    /// By Ingress, first route and Service, with spaces between.
    versions: BTreeMap<String, Measured>,
}

/// `title` says what the page shows. It ends only if the listener has no address.
pub async fn serve_page(
    listener: TcpListener,
    site: &impl Site,
    title: String,
    explainer: Explainer,
) -> std::io::Result<Infallible> {
    let page = Arc::new(Page {
        address: listener.local_addr()?,
        title,
        explainer,
        seen: Mutex::default(),
    });
    let watching = async {
        let mut monitor = Monitor::new(site, WINDOW);
        loop {
            let status = monitor.look(None).await;
            page.seen.lock().enter(status);
            sleep(PAUSE).await;
        }
    };
    let accepting = async {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let page = page.clone();
            let service = service_fn(move |request| page.clone().answer(request));
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(socket), service),
            );
        }
    };
    tokio::select! {
        never = watching => never,
        never = accepting => never,
    }
}

impl Page {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let asset = |content_type, text: &'static str| (StatusCode::OK, content_type, text.into());
        let (status, content_type, body): (_, _, Bytes) =
            match (request.method(), request.uri().path()) {
                _ if !self.is_addressed_by(&request) => {
                    (StatusCode::FORBIDDEN, TEXT, "this page is served to localhost only\n".into())
                }
                (&Method::POST, "/api/explain") => match self.explain(request.into_body()).await {
                    Ok(text) => (StatusCode::OK, TEXT, text.into()),
                    Err(cause) => (StatusCode::UNPROCESSABLE_ENTITY, TEXT, cause.into()),
                },
                (method, _) if ![Method::GET, Method::HEAD].contains(method) => {
                    (StatusCode::METHOD_NOT_ALLOWED, TEXT, "this page is read-only\n".into())
                }
                (_, "/") => asset("text/html; charset=utf-8", include_str!("../page/index.html")),
                (_, "/page.css") => asset("text/css", include_str!("../page/page.css")),
                (_, "/page.js") => asset("text/javascript", include_str!("../page/page.js")),
                (_, "/chart.js") => asset("text/javascript", include_str!("../page/chart.js")),
                (_, "/api/status") => {
                    (StatusCode::OK, "application/json", self.news(request.uri().query()).into())
                }
                _ => (StatusCode::NOT_FOUND, TEXT, "there is no such page\n".into()),
            };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok(response)
    }

    /// Any site can point its own name at loopback, or have a browser post here.
    fn is_addressed_by(&self, request: &Request<Incoming>) -> bool {
        let text =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let Some(host) = text(header::HOST) else { return false };
        // The port may be another, at the near end of a tunnel.
        let is_local = |authority: Authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse() == Ok(self.address.ip())
        };
        !host.contains('@')
            && host.parse().is_ok_and(is_local)
            && text(header::ORIGIN)
                .is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
    }

    /// The status, and the points after `since`.
    fn news(&self, query: Option<&str>) -> String {
        let since = query.and_then(|query| query.strip_prefix("since=")?.parse().ok()).unwrap_or(0);
        let Seen { status, failure, points } = &*self.seen.lock();
        let points: Vec<_> = points.iter().filter(|point| point.milliseconds > since).collect();
        json!({ "title": self.title, "status": status, "failure": failure, "points": points })
            .to_string()
    }

    async fn explain(self: Arc<Self>, body: Incoming) -> Result<String, String> {
        let question = Limited::new(body, QUESTION_LIMIT)
            .collect()
            .await
            .map_err(|error| error.to_string())?;
        let question = String::from_utf8_lossy(&question.to_bytes()).into_owned();
        tokio::task::spawn_blocking(move || (self.explainer)(&question))
            .await
            .map_err(|error| error.to_string())?
    }
}

impl Seen {
    fn enter(&mut self, status: Result<Status, String>) {
        let mut status = match status {
            Ok(status) => status,
            Err(failure) => return self.failure = Some(failure),
        };
        let mut point =
            Point { milliseconds: status.time.as_millisecond(), versions: BTreeMap::new() };
        for release in status
            .releases
            .iter()
            .filter(|_| status.window_seconds > 0.0 && !status.replicas.is_empty())
        {
            point.versions.extend(release.versions.iter().map(|version| {
                let measured =
                    if release.is_idle { Measured::default() } else { version.measured.clone() };
                (format!("{} {} {}", release.ingress, release.routes[0], version.service), measured)
            }));
        }
        // The record keeps only the last few, and an edit by hand may drop it.
        for earlier in self.status.iter().flat_map(|status| &status.releases) {
            for release in status.releases.iter_mut().filter(|each| each.ingress == earlier.ingress)
            {
                let is_lost = |mark: &&Mark| {
                    point.milliseconds - mark.at.as_millisecond() < HISTORY_MILLISECONDS
                        && !release.marks.contains(mark)
                };
                let lost: Vec<_> = earlier.marks.iter().filter(is_lost).cloned().collect();
                release.marks.extend(lost);
                release.marks.sort_by_key(|mark| mark.at);
            }
        }
        self.points.retain(|each| point.milliseconds - each.milliseconds < HISTORY_MILLISECONDS);
        self.points.push_back(point);
        (self.status, self.failure) = (Some(status), None);
    }
}
