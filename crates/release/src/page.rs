//! The HTTP server of `lodesman release ui`: a read-only page that shows releases.
//!
//! One task reads the status every second. The browser polls `/api/status` for it, and posts
//! requests to `/api/explain`. The page's own files are in `crates/release/page`.

mod history;
mod namespaces;

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header, uri::Authority};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lodesman_objects::{Kind, Report};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use self::{
    history::History,
    namespaces::{Namespaces, Only},
};
use crate::{REPLICA_TIMEOUT, Site, Sites, Status, Target};

const PAUSE: Duration = Duration::from_secs(1);
/// If reading the status takes longer, the page says that it is out of date. One silent replica is
/// not enough for that.
const SLOW_LOOK: Duration = REPLICA_TIMEOUT.saturating_add(Duration::from_secs(2));
/// After this much longer, the read is started again, since its connection may be dead.
const HUNG_LOOK: Duration = Duration::from_secs(25);
const QUESTION_LIMIT: usize = 32 << 10;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const TEXT: &str = "text/plain; charset=utf-8";

/// Answers the questions that need the whole route table, with Secrets and settings, as a proxy has
/// it.
pub trait Inspector: Send + Sync + 'static {
    /// Explains a request, given as a line `[METHOD] URL` and then header lines. It may block.
    fn explain(&self, question: &str) -> Result<String, String>;

    /// What `lodesman check` would report, for all objects. It must not block.
    fn diagnostics(&self) -> Result<Vec<Report>, String>;
}

struct Page {
    address: SocketAddr,
    title: String,
    inspector: Box<dyn Inspector>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    history: History,
    /// Diagnostics of Ingresses that are not shown as a release. One of them may be the reason why
    /// a release is missing from the page.
    other_diagnostics: Vec<Report>,
    /// Why the status is out of date.
    failure: Option<String>,
}

/// Serves the page until the future is dropped. `title` is its heading. It fails only if the
/// listener has no address.
pub async fn serve_page(
    listener: TcpListener,
    site: &impl Site,
    target: Option<Target>,
    title: String,
    inspector: impl Inspector,
) -> std::io::Result<Infallible> {
    serve_page_of(listener, &Only(site, target), title, inspector).await
}

/// Like [`serve_page`], for several namespaces.
pub async fn serve_page_of(
    listener: TcpListener,
    sites: &impl Sites,
    title: String,
    inspector: impl Inspector,
) -> std::io::Result<Infallible> {
    let page = Arc::new(Page {
        address: listener.local_addr()?,
        title,
        inspector: Box::new(inspector),
        seen: Mutex::default(),
    });
    let accepting = lodesman_serving::serve(listener, |socket| {
        let page = page.clone();
        let service = service_fn(move |request| page.clone().answer(request));
        http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service)
    });
    tokio::select! {
        never = page.watch(sites) => never,
        never = accepting => Ok(never),
    }
}

impl Page {
    async fn watch(&self, sites: &impl Sites) -> std::io::Result<Infallible> {
        let mut namespaces = Namespaces::new(sites);
        loop {
            let mut look = std::pin::pin!(namespaces.look());
            let mut outcome = timeout(SLOW_LOOK, &mut look).await;
            if outcome.is_err() {
                self.seen.lock().failure = Some("the cluster does not answer".into());
                outcome = timeout(HUNG_LOOK, look).await;
            }
            match outcome {
                Ok(Ok(status)) => self.enter(status),
                Ok(Err(failure)) => self.seen.lock().failure = Some(failure),
                Err(_) => {}
            }
            sleep(PAUSE).await;
        }
    }

    fn enter(&self, mut status: Status) {
        let other_diagnostics = match self.inspector.diagnostics() {
            Ok(reports) => hand_out(reports, &mut status),
            Err(cause) => {
                status.warnings.push(format!(
                    "only the diagnostics of the release annotations are shown: {cause}"
                ));
                Vec::new()
            }
        };
        let mut seen = self.seen.lock();
        seen.history.enter(status);
        (seen.other_diagnostics, seen.failure) = (other_diagnostics, None);
    }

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
                (_, "/deployment.js") => {
                    asset("text/javascript", include_str!("../page/deployment.js"))
                }
                (_, "/format.js") => asset("text/javascript", include_str!("../page/format.js")),
                (_, "/dom.js") => asset("text/javascript", include_str!("../page/dom.js")),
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

    /// Checks that the request was meant for this server. Any website can point its own name at
    /// loopback (DNS rebinding), or make a browser post here.
    fn is_addressed_by(&self, request: &Request<Incoming>) -> bool {
        let text =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let Some(host) = text(header::HOST) else { return false };
        // The port is not compared, because it differs when the page is reached through a tunnel.
        let is_local = |authority: Authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse() == Ok(self.address.ip())
        };
        !host.contains('@')
            && host.parse().is_ok_and(is_local)
            && text(header::ORIGIN)
                .is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
    }

    /// The JSON of `/api/status`: the status, and the charts' points that are newer than the
    /// query's `since`.
    fn news(&self, query: Option<&str>) -> String {
        let since = query.and_then(|query| query.strip_prefix("since=")?.parse().ok()).unwrap_or(0);
        let Seen { history, other_diagnostics, failure } = &*self.seen.lock();
        let points: Vec<_> = history.points.iter().filter(|it| it.milliseconds > since).collect();
        json!({
            "title": self.title,
            "status": history.status,
            "otherDiagnostics": other_diagnostics,
            "failure": failure,
            "points": points,
        })
        .to_string()
    }

    async fn explain(self: Arc<Self>, body: Incoming) -> Result<String, String> {
        let question = Limited::new(body, QUESTION_LIMIT)
            .collect()
            .await
            .map_err(|error| error.to_string())?;
        let question = String::from_utf8_lossy(&question.to_bytes()).into_owned();
        tokio::task::spawn_blocking(move || self.inspector.explain(&question))
            .await
            .map_err(|error| error.to_string())?
    }
}

/// Attaches each report to the release that it is about. Returns the reports about files and about
/// the other Ingresses and routes of the namespaces that are shown.
fn hand_out(mut reports: Vec<Report>, status: &mut Status) -> Vec<Report> {
    for release in &mut status.releases {
        let own = reports.iter().filter(|report| release.is_subject_of(report));
        release.diagnostics = own.cloned().collect();
    }
    reports.retain(|report| {
        let is_here = (report.object.as_ref()).is_none_or(|it| {
            matches!(it.kind, Kind::Ingress | Kind::HTTPRoute | Kind::GRPCRoute)
                && status.namespaces.contains(&it.key.namespace)
        });
        is_here && !status.releases.iter().any(|release| release.is_subject_of(report))
    });
    reports
}
