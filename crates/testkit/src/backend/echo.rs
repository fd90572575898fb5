//! The reply that tells a test what reached the backend.

use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::body::{self, Body};
use crate::message::{Echo, joined};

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
