//! Decides which headers cross the proxy in each direction, and sets the `X-Forwarded-*` headers.
//! The HTTP/1.1 and gRPC clients, auth requests and mirrors all use it.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, Version, header};
use lodesman_route::{Forward, RequestHead, Scope, Template, is_certificate_header};

use super::RequestContext;

/// Takes the headers of a request on its way to a backend.
pub(crate) trait HeaderSink {
    /// Adds a header whose name is already parsed, such as one of the client's.
    fn pass(&mut self, name: &HeaderName, value: &HeaderValue);
    /// Adds a header that the proxy sets. The caller ensures that the value is valid in a header.
    fn set(&mut self, name: &'static str, value: &[u8]);
}

/// A sink that drops the headers in `names`, ignoring case and treating `_` as `-`.
pub(crate) struct ExceptHeaders<'a, Sink> {
    pub names: Vec<&'a HeaderName>,
    pub sink: &'a mut Sink,
}

/// The `Host` that a backend gets.
pub(crate) fn host<'r>(scope: &Scope<'r>) -> Cow<'r, [u8]> {
    let own = own_headers(scope).iter().find(|(name, _)| name == header::HOST);
    match own.and_then(|(_, value)| value.header(scope)) {
        Some(host) => host.as_bytes().to_vec().into(),
        None => Some(scope.request.public_authority())
            .filter(|it| !it.is_empty())
            .unwrap_or(b"_")
            .into(),
    }
}

/// Writes the backend's headers, except those that depend on the protocol: `Host`, the body's
/// framing and `Upgrade`.
pub(crate) fn to_backend(
    context: &RequestContext,
    scope: &Scope,
    forward: &Forward,
    sink: &mut impl HeaderSink,
) {
    let own = own_headers(scope);
    let decided = context.extras.as_ref().map_or(&[][..], |extras| &extras.to_backend);
    let prefix = forward.target.as_ref().and(scope.route);
    let prefix =
        prefix.and_then(|route| route.policy.headers.forwarded_prefix.as_ref()?.header(scope));
    if own.is_empty() && decided.is_empty() && prefix.is_none() {
        set_forwarded(context, scope.request, sink);
        return pass_on(context, scope.request, sink);
    }
    let prefix = prefix.map(|prefix| (HeaderName::from_static("x-forwarded-prefix"), Some(prefix)));
    let decided = decided.iter().chain(&prefix);
    let mut others = ExceptHeaders { names: decided.clone().map(|(name, _)| name).collect(), sink };
    for (name, value) in own.iter().filter(|(name, _)| name != header::HOST) {
        value.header(scope).inspect(|value| others.pass(name, value));
    }
    others.names.extend(own.iter().map(|(name, _)| name));
    set_forwarded(context, scope.request, &mut others);
    pass_on(context, scope.request, &mut others);
    for (name, value) in decided {
        value.as_ref().inspect(|value| sink.pass(name, value));
    }
}

/// Passes on the client's headers, except hop-by-hop ones and those that the proxy sets itself.
pub(crate) fn pass_on(context: &RequestContext, head: &RequestHead, sink: &mut impl HeaderSink) {
    let has_options = has(head.headers, &header::CONNECTION);
    // Headers that only a proxy should send are dropped unless a trusted proxy sent them. That
    // holds on every host, since one backend may serve several.
    let is_forged = |name: &str| is_for_proxies(name) && !head.is_forwarded();
    let mut joined = [("X-Original-Forwarded-Host", None), ("Cookie", None)];
    for (name, value) in head.headers {
        match name.as_str() {
            _ if has_options && is_connection_option(head.headers, name) => {}
            "x-forwarded-host" => joined[0].1 = Some(name),
            // HTTP/2 sends each cookie by itself.
            "cookie" if head.version == Version::HTTP_2 => joined[1].1 = Some(name),
            text if stops_here(text) || is_forged(text) => {}
            text if is_plain(text) => sink.pass(name, value),
            // CGI reads `_` as `-`, so such a name could pose as one that the proxy sets.
            text if context.settings.forwarding.allows_underscores => {
                let read_as = text.replace('_', "-");
                if is_plain(&read_as) && !stops_here(&read_as) && !is_for_proxies(&read_as) {
                    sink.pass(name, value);
                }
            }
            _ => {}
        }
    }
    let original = (
        "X-Original-Forwarded-For",
        context.settings.forwarding.header.as_ref().filter(|name| has(head.headers, name)),
    );
    for (new_name, name) in [original].into_iter().chain(joined) {
        if let Some(value) = name.and_then(|name| head.header(name)) {
            sink.set(new_name, &value);
        }
    }
}

/// The protocol that the client asks to switch to, if the backend may be asked too.
pub(crate) fn upgrade(context: &RequestContext) -> Option<&HeaderValue> {
    let head = &context.head;
    let protocols =
        has(&head.headers, &header::UPGRADE).then(|| head.headers.get(header::UPGRADE))??;
    // HTTP/2 inside a tunnel would reach every path of the backend, past all guards.
    let is_http = tokens(protocols.as_bytes()).any(|token| {
        let token = token.to_ascii_lowercase();
        token.starts_with(b"h2") || token.starts_with(b"http/") || token.starts_with(b"tls/")
    });
    (head.version == Version::HTTP_11 && !is_http).then_some(protocols)
}

/// Whether a backend's response header is about its connection to the proxy.
pub(crate) fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection" | "keep-alive" | "proxy-connection" | "transfer-encoding" | "upgrade"
    )
}

/// Whether a backend's response header is hidden from the client unless a rule passes it on.
pub(crate) fn is_kept_back(name: &HeaderName) -> bool {
    matches!(name.as_str(), "date" | "server" | "x-pad") || name.as_str().starts_with("x-accel-")
}

pub(crate) fn tokens(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

impl<Sink: HeaderSink> HeaderSink for ExceptHeaders<'_, Sink> {
    fn pass(&mut self, name: &HeaderName, value: &HeaderValue) {
        if !self.has(name.as_str()) {
            self.sink.pass(name, value);
        }
    }

    fn set(&mut self, name: &'static str, value: &[u8]) {
        if !self.has(name) {
            self.sink.set(name, value);
        }
    }
}

impl<Sink> ExceptHeaders<'_, Sink> {
    fn has(&self, name: &str) -> bool {
        let as_read = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
        self.names
            .iter()
            .any(|each| each.as_str().bytes().map(as_read).eq(name.bytes().map(as_read)))
    }
}

fn own_headers<'r>(scope: &Scope<'r>) -> &'r [(HeaderName, Template)] {
    scope.route.map_or(&[], |route| &route.policy.headers.to_backend)
}

fn set_forwarded(context: &RequestContext, head: &RequestHead, sink: &mut impl HeaderSink) {
    let (client, scheme) = (head.client_text(), head.public_scheme());
    sink.set("X-Request-ID", head.request_id);
    sink.set("X-Real-IP", client.as_bytes());
    match context.settings.forwarding.appends_to_chain() {
        true => sink.set("X-Forwarded-For", &head.full_forwarded_for()),
        false => sink.set("X-Forwarded-For", client.as_bytes()),
    }
    sink.set("X-Forwarded-Host", head.public_authority());
    sink.set("X-Forwarded-Port", itoa::Buffer::new().format(head.public_port()).as_bytes());
    for name in ["X-Forwarded-Proto", "X-Forwarded-Scheme", "X-Scheme"] {
        sink.set(name, scheme.as_bytes());
    }
}

/// Whether a backend would believe that only a proxy sends this header.
fn is_for_proxies(name: &str) -> bool {
    name == "forwarded" || name.starts_with("x-forwarded-") || is_certificate_header(name)
}

/// Like `contains_key`. With the few headers of a usual request, a scan is cheaper than the hash.
#[inline]
fn has(headers: &HeaderMap, name: &HeaderName) -> bool {
    headers.keys().any(|each| each == name)
}

fn is_plain(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn stops_here(name: &str) -> bool {
    matches!(
        name,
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
            | "x-forwarded-for"
            | "x-forwarded-host"
            | "x-forwarded-port"
            | "x-forwarded-proto"
            | "x-forwarded-scheme"
            | "x-scheme"
            | "x-original-forwarded-for"
            | "x-original-forwarded-host"
    )
}

fn is_connection_option(headers: &HeaderMap, name: &HeaderName) -> bool {
    let mut options =
        headers.get_all(header::CONNECTION).iter().flat_map(|line| tokens(line.as_bytes()));
    options.any(|option| option.eq_ignore_ascii_case(name.as_str().as_bytes()))
}
