//! Turns the proxy's own errors on a gRPC route into gRPC statuses. A client would otherwise guess
//! from the HTTP status, and take a 500 for UNKNOWN.

use bytes::Bytes;
use http::StatusCode;
use lodesman_http::{HeaderName, Headers, header};

use crate::{request::RequestContext, upstream::Answer};

const GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// A response that is only trailers, if the request is a gRPC call and `status` an error.
pub(super) fn answer(context: &RequestContext, status: StatusCode) -> Option<Answer> {
    context.route.as_ref().filter(|route| route.is_grpc)?;
    let rest =
        context.head.headers.get(&header::CONTENT_TYPE)?.strip_prefix(b"application/grpc")?;
    // gRPC-Web has its own way to send a status.
    if !matches!(rest, [] | [b'+' | b';', ..]) {
        return None;
    }
    let code = match status.as_u16() {
        ..400 => return None,
        408 | 504 => "4", // DEADLINE_EXCEEDED
        500.. => "14",    // UNAVAILABLE
        _ => "13",        // INTERNAL, as for a malformed message
    };
    let mut headers = Headers::default();
    headers.append(&header::CONTENT_TYPE, "application/grpc");
    headers.append(&header::GRPC_STATUS, code);
    headers.append(&GRPC_MESSAGE, format!("the gateway answered {status}"));
    Some(Answer::whole(StatusCode::OK, headers, Bytes::new()))
}
