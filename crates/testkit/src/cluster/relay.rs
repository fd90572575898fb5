//! Stands between a program and the real API server, to delay, refuse or lose chosen requests.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use http::Response;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::body::Incoming;
use serde_json::json;

use super::api::authorized;
use super::{Api, Cluster};
use crate::body::{self, Body};
use crate::{Backend, Request};

/// What the relay does with one request.
#[derive(Clone, Copy)]
pub enum Treatment {
    Pass,
    Delay(Duration),
    /// Answers with this status. A 429 asks for a pause of one second.
    Refuse(u16),
    /// Never answers, and never passes the request on.
    Hang,
}

type Rule = Box<dyn FnMut(&str) -> Treatment + Send>;

/// Whoever uses its [`kubeconfig`](Self::kubeconfig) acts as the administrator.
pub struct Relay {
    state: Arc<Mutex<State>>,
    kubeconfig: PathBuf,
    _server: Backend,
}

struct State {
    rule: Rule,
    seen: Vec<String>,
}

impl Relay {
    /// The relay passes every request until [`treat`](Self::treat) is called.
    pub fn start(cluster: &Cluster) -> Self {
        let rule: Rule = Box::new(|_| Treatment::Pass);
        let state = Arc::new(Mutex::new(State { rule, seen: Vec::new() }));
        let (api, shared) = (cluster.api.clone(), state.clone());
        let server = Backend::named("relay").serve(move |request| {
            let line = format!("{} {}", request.method(), request.uri());
            let mut state = shared.lock().unwrap();
            let treatment = (state.rule)(&line);
            state.seen.push(line);
            answer(api.clone(), request, treatment)
        });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "relay",
            "clusters": [{"name": "relay", "cluster": {"server": format!("http://{}", server.address())}}],
            "users": [{"name": "nobody", "user": {}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay", "user": "nobody"}}],
        });
        let kubeconfig = cluster.file("relay.kubeconfig", &kubeconfig.to_string()).into();
        Self { state, kubeconfig, _server: server }
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// `rule` is given each request as a line such as `GET /api/v1/pods?limit=250`.
    pub fn treat(&self, rule: impl FnMut(&str) -> Treatment + Send + 'static) {
        self.state.lock().unwrap().rule = Box::new(rule);
    }

    /// How many of the requests so far have a line that `matches`.
    pub fn count(&self, matches: impl Fn(&str) -> bool) -> usize {
        self.state.lock().unwrap().seen.iter().filter(|line| matches(line)).count()
    }
}

async fn answer(
    api: Api,
    request: http::Request<Incoming>,
    treatment: Treatment,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    match treatment {
        Treatment::Pass => {}
        Treatment::Delay(delay) => tokio::time::sleep(delay).await,
        Treatment::Refuse(code) => return refusal(code),
        Treatment::Hang => std::future::pending().await,
    }
    let mut request = authorized(Request::new(head.method.as_str(), &head.uri.to_string()));
    for name in ["accept", "content-type"] {
        if let Some(value) = head.headers.get(name) {
            request = request.header(name, value.to_str().unwrap());
        }
    }
    let reply = api.client().await.unwrap().stream(&request, body::whole(body)).await;
    // A watch is a body that stays open, so it is passed on piece by piece.
    reply.map(|body| {
        let frames = BodyStream::new(body).take_while(|frame| ready(frame.is_ok()));
        StreamBody::new(frames.map(|frame| Ok(frame.unwrap()))).boxed_unsync()
    })
}

fn refusal(code: u16) -> Response<Body> {
    let status = json!({"kind": "Status", "status": "Failure", "message": "refused", "code": code});
    let mut response = Response::builder().status(code).header("content-type", "application/json");
    if code == 429 {
        response = response.header("retry-after", "1");
    }
    response.body(body::whole(status.to_string())).unwrap()
}
