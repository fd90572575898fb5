//! As much of gRPC as a proxy can see: content type, message framing and trailers.

use http::{HeaderMap, HeaderValue, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::Request;
use crate::body::{self, Body};

/// The head of a call to `method`, such as `/echo.Echo/Say`.
pub fn call(method: &str) -> Request {
    Request::post(method).header("content-type", "application/grpc").header("te", "trailers")
}

/// An uncompressed, length-prefixed message.
pub fn message(payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap();
    [&[0][..], &length.to_be_bytes(), payload].concat()
}

/// A handler that sends each message back as it arrives, then the trailers `grpc-status: 0` and
/// `echoed-bytes`. Like a strict gRPC server, it refuses a call that lacks `te: trailers`.
pub async fn echo(request: http::Request<Incoming>) -> Response<Body> {
    if request.headers().get("te").is_none_or(|value| value != "trailers") {
        return Response::builder().status(400).body(body::whole("no te: trailers")).unwrap();
    }
    let (feed, reply) = body::streamed();
    let mut messages = request.into_body();
    tokio::spawn(async move {
        let mut echoed = 0;
        while let Some(Ok(frame)) = messages.frame().await {
            if let Ok(data) = frame.into_data() {
                echoed += data.len();
                feed.send(data);
            }
        }
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from(0));
        trailers.insert("echoed-bytes", HeaderValue::from(echoed));
        feed.finish_with(trailers);
    });
    Response::builder().header("content-type", "application/grpc").body(reply).unwrap()
}

/// Takes the one message of a call, and gives it with a response whose message is empty.
pub async fn accept(request: http::Request<Incoming>) -> (bytes::Bytes, Response<Body>) {
    let (framed, _) = body::rest(request.into_body()).await.expect("a whole request");
    let (feed, body) = body::streamed();
    feed.send(message(b""));
    let status = (http::HeaderName::from_static("grpc-status"), 0.into());
    feed.finish_with(HeaderMap::from_iter([status]));
    (framed.slice(message(b"").len()..), Response::new(body))
}
