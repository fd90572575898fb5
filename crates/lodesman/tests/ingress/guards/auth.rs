//! Tests passwords, auth servers and mirrors. This file holds the helpers that they share.

mod cache;
mod global;
mod mirror;
mod passwords;
mod server;
mod snippets;

use std::sync::{Arc, Mutex};

use base64::{Engine, engine::general_purpose::STANDARD};
use http_body_util::BodyExt;
use lodesman_testkit::{Backend, BackendBuilder, Ingress, Received, Request, body, eventually};
use serde_json::{Value, json};

/// The password of every hash in these tests.
const PASSWORD: &str = "sesame";
const ANN: &str = "ann:$apr1$phXQ0RAx$VefdJ6Cbs3fm2bXIZyLbW/";
const BASIC: [(&str, &str); 2] = [("auth-type", "basic"), ("auth-secret", "users")];

/// A server that keeps what it gets, and answers as told: `Want-Status` gives the status (401
/// without it), and each `Want-Header: NAME=VALUE` a header.
struct Witness {
    backend: Backend,
    seen: Arc<Mutex<Vec<Received>>>,
}

impl Witness {
    fn start() -> Self {
        Self::on(Backend::named("witness"))
    }

    fn on(builder: BackendBuilder) -> Self {
        let seen = Arc::<Mutex<Vec<Received>>>::default();
        let log = seen.clone();
        let backend = builder.serve(move |request| {
            let log = log.clone();
            async move {
                let (head, incoming) = request.into_parts();
                let status =
                    head.headers.get("want-status").map_or("401", |it| it.to_str().unwrap());
                let mut response = http::Response::builder().status(status);
                for line in head.headers.get_all("want-header") {
                    let (name, value) = line.to_str().unwrap().split_once('=').unwrap();
                    response = response.header(name, value);
                }
                let body = incoming.collect().await.unwrap().to_bytes();
                let (method, target) = (head.method.to_string(), head.uri.to_string());
                log.lock().unwrap().push(Received { method, target, headers: head.headers, body });
                response.body(body::whole("the witness's own page")).unwrap()
            }
        });
        Self { backend, seen }
    }

    fn url(&self, rest: &str) -> String {
        format!("http://{}{rest}", self.backend.address())
    }

    fn count(&self) -> usize {
        self.backend.requests()
    }

    /// Takes the latest request, waiting for one if there is none.
    async fn last(&self) -> Received {
        eventually("a request", async || !self.seen.lock().unwrap().is_empty()).await;
        self.seen.lock().unwrap().drain(..).next_back().unwrap()
    }
}

/// An Ingress that sends all of `NAME.test` to `app`.
fn site(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    let ingress = Ingress::new(name).host(&format!("{name}.test")).prefix("/", "app");
    annotations.iter().fold(ingress, |ingress, (name, value)| ingress.annotation(name, value))
}

fn get(site: &str, target: &str) -> Request {
    Request::get(target).host(&format!("{site}.test"))
}

/// A request to which a [`Witness`] answers `status`.
fn judged(site: &str, status: u16) -> Request {
    get(site, "/").header("want-status", &status.to_string())
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

fn secret(name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

fn users(file: &str) -> Value {
    secret("users", json!({"auth": file}))
}

fn lines(headers: &http::HeaderMap, name: &str) -> Vec<String> {
    headers.get_all(name).iter().map(|value| value.to_str().unwrap().to_owned()).collect()
}
