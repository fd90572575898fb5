//! The reply that tells a test what reached the backend.

use std::collections::BTreeMap;

use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};

use crate::body::{self, Body};
use crate::message::joined;

/// A request as it reached an echo backend.
#[derive(Debug, Deserialize, Serialize)]
pub struct Echo {
    /// The backend's name.
    pub service: String,
    pub method: String,
    /// Path and query, untouched.
    pub target: String,
    /// `HTTP/1.1` or `HTTP/2.0`.
    pub version: String,
    /// HTTP/2's `:authority`, or else `Host`.
    pub host: Option<String>,
    /// By lower-case name, with repeated lines joined by `, `.
    pub headers: BTreeMap<String, String>,
    pub body_bytes: usize,
}

impl Echo {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }
}

pub(super) async fn answer(service: String, request: http::Request<Incoming>) -> Response<Body> {
    let (head, mut incoming) = request.into_parts();
    let mut body_bytes = 0;
    while let Some(frame) = incoming.frame().await {
        let Ok(frame) = frame else {
            return Response::builder().status(400).body(body::whole("body broke off")).unwrap();
        };
        body_bytes += frame.data_ref().map_or(0, |data| data.len());
    }
    let header = |name: &str| joined(&head.headers, name);
    let names = head.headers.keys().map(|name| name.as_str());
    let echo = Echo {
        service,
        method: head.method.to_string(),
        target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        version: format!("{:?}", head.version),
        host: head.uri.authority().map(ToString::to_string).or_else(|| header("host")),
        headers: names.filter_map(|name| Some((name.to_owned(), header(name)?))).collect(),
        body_bytes,
    };
    let reply = Response::builder().header("content-type", "application/json");
    reply.body(body::whole(serde_json::to_vec(&echo).unwrap())).unwrap()
}
