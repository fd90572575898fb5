//! The values of variables that only the proxy knows, such as `$status` and `$upstream_addr`.

use lodesman_http::HeaderName;

use crate::name::Name;

/// Gives the values that only the proxy knows.
pub trait Observer {
    /// Appends the value. `false`, with nothing appended, if there is none.
    fn write(&self, fact: &Fact, into: &mut Vec<u8>) -> bool;
}

/// A variable whose value only the proxy knows.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Status,
    /// Why the proxy answered by itself, if it did.
    Cause,
    BodyBytesSent,
    BytesSent,
    /// An id that the proxy made up, even if the client sent one.
    RequestId,
    RequestLength,
    RequestTime,
    TimeLocal,
    TimeIso8601,
    Milliseconds,
    Hostname,
    Process,
    ServerAddress,
    Connection,
    ConnectionRequests,
    TraceId,
    SpanId,
    Traceparent,
    UpstreamAddress,
    UpstreamStatus,
    UpstreamConnectTime,
    UpstreamHeaderTime,
    UpstreamResponseTime,
    UpstreamResponseLength,
    UpstreamHeader(HeaderName),
    UpstreamCookie(Name),
    SentHeader(HeaderName),
}

/// Knows nothing, as when a request is only explained.
impl Observer for () {
    fn write(&self, _: &Fact, _: &mut Vec<u8>) -> bool {
        false
    }
}
