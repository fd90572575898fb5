//! Which headers a backend gets, and which of its own the client gets.

use http::{HeaderMap, HeaderName, HeaderValue, Version, header};
use lodesman_routing::Forward;

use crate::telemetry::Record;

/// Takes the headers of a request on its way to a backend.
pub(crate) trait HeaderSink {
    /// One of the client's own.
    fn pass(&mut self, name: &HeaderName, value: &HeaderValue);
    /// One that the proxy sets. The value is valid in a header.
    fn set(&mut self, name: &'static str, value: &[u8]);
}

/// Everything but `Host`, the framing and the upgrade, which depend on the protocol.
pub(crate) fn to_backend(record: &Record, forward: &Forward, sink: &mut impl HeaderSink) {
    let (head, client) = (record.routed_head(), &record.client);
    let route = record.route.as_deref();
    let prefix = route.and_then(|route| route.policy.forwarded_prefix.as_ref());
    let prefix = prefix.filter(|_| forward.target.is_some());

    sink.set("X-Request-ID", head.request_id);
    sink.set("X-Real-IP", client.address.as_bytes());
    sink.set("X-Forwarded-For", client.address.as_bytes());
    sink.set("X-Forwarded-Host", head.authority());
    sink.set("X-Forwarded-Port", itoa::Buffer::new().format(client.port.public).as_bytes());
    for name in ["X-Forwarded-Proto", "X-Forwarded-Scheme", "X-Scheme"] {
        sink.set(name, head.scheme().as_bytes());
    }
    if let Some(prefix) = prefix {
        sink.set("X-Forwarded-Prefix", prefix.as_bytes());
    }
    if forward.is_fallback {
        describe_outage(record, sink);
    }

    let has_options = head.headers.contains_key(header::CONNECTION);
    let mut joined =
        [("X-Original-Forwarded-For", None), ("X-Original-Forwarded-Host", None), ("Cookie", None)];
    for (name, value) in head.headers {
        match name.as_str() {
            _ if has_options && is_connection_option(head.headers, name) => {}
            "x-forwarded-for" => joined[0].1 = Some(name),
            "x-forwarded-host" => joined[1].1 = Some(name),
            // HTTP/2 sends each cookie by itself.
            "cookie" if record.head.version == Version::HTTP_2 => joined[2].1 = Some(name),
            "x-forwarded-prefix" if prefix.is_some() => {}
            "x-code" | "x-format" | "x-namespace" | "x-ingress-name" | "x-service-name"
            | "x-service-port"
                if forward.is_fallback => {}
            text if stops_here(text) => {}
            _ => sink.pass(name, value),
        }
    }
    for (new_name, name) in joined {
        if let Some(value) = name.and_then(|name| head.header(name)) {
            sink.set(new_name, &value);
        }
    }
}

/// The protocol that the client asks to switch to, if the backend may be asked too.
pub(crate) fn upgrade(record: &Record) -> Option<&HeaderValue> {
    let head = &record.head;
    let protocols = head.headers.get(header::UPGRADE)?;
    // HTTP/2 inside a tunnel would reach every path of the backend, past all guards.
    let is_http = tokens(protocols.as_bytes()).any(|token| {
        let token = token.to_ascii_lowercase();
        token.starts_with(b"h2") || token.starts_with(b"http/") || token.starts_with(b"tls/")
    });
    (head.version == Version::HTTP_11 && !is_http).then_some(protocols)
}

/// Whether a backend's response header is for the proxy alone.
pub(crate) fn is_for_proxy(name: &HeaderName) -> bool {
    match name.as_str() {
        "connection" | "keep-alive" | "proxy-connection" | "transfer-encoding" | "upgrade"
        | "date" | "server" | "x-pad" => true,
        name => name.starts_with("x-accel-"),
    }
}

pub(crate) fn tokens(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

fn stops_here(name: &str) -> bool {
    match name {
        "host"
        | "connection"
        | "keep-alive"
        | "proxy-connection"
        | "te"
        | "upgrade"
        | "expect"
        | "transfer-encoding"
        | "content-length"
        | "http2-settings"
        | "proxy"
        | "x-request-id"
        | "x-real-ip"
        | "x-forwarded-port"
        | "x-forwarded-proto"
        | "x-forwarded-scheme"
        | "x-scheme"
        | "x-original-forwarded-for"
        | "x-original-forwarded-host" => true,
        // CGI reads `_` as `-`, so such a name could pose as one that the proxy sets.
        _ => !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
    }
}

fn is_connection_option(headers: &HeaderMap, name: &HeaderName) -> bool {
    let mut options =
        headers.get_all(header::CONNECTION).iter().flat_map(|line| tokens(line.as_bytes()));
    options.any(|option| option.eq_ignore_ascii_case(name.as_str().as_bytes()))
}

/// Tells a `default-backend` whose outage it covers.
fn describe_outage(record: &Record, sink: &mut impl HeaderSink) {
    sink.set("X-Code", b"503");
    if let Some(accept) = record.head.headers.get(header::ACCEPT) {
        sink.set("X-Format", accept.as_bytes());
    }
    let Some(route) = &record.route else { return };
    if let Some((ingress, member)) = route.ingress.as_ref().zip(route.members().next()) {
        sink.set("X-Namespace", ingress.namespace.as_bytes());
        sink.set("X-Ingress-Name", ingress.name.as_bytes());
        sink.set("X-Service-Name", member.backend.service.name.as_bytes());
        sink.set("X-Service-Port", member.backend.port.to_string().as_bytes());
    }
}
