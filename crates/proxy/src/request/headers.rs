//! Decides which headers cross the proxy in each direction, and sets the `X-Forwarded-*` headers.
//! The HTTP/1.1 and gRPC clients, auth requests and mirrors all use it.

use std::{borrow::Cow, time::Duration};

use http::{HeaderMap, HeaderValue, Version};
use lodesman_http::{Header, HeaderName, Headers, Known, ascii_text, header, tokens};
use lodesman_route::{RequestHead, Scope, Template, is_certificate_header};
use lodesman_serving::LogThrottle;

use super::RequestContext;

/// Takes the headers of a request on its way to a backend.
pub(crate) trait HeaderSink {
    /// Adds one of the client's headers, as it came.
    fn pass(&mut self, header: Header<'_>);
    /// Adds a header that a rule or a guard asks for.
    fn add(&mut self, name: &HeaderName, value: &HeaderValue);
    /// Adds a header that the proxy sets. The caller ensures that the value is valid in a header.
    fn set(&mut self, name: &'static str, value: &[u8]);
}

/// A sink that drops the headers in `names`, ignoring case and treating punctuation as `-`.
pub(crate) struct ExceptHeaders<'a, Sink> {
    pub names: Vec<&'a HeaderName>,
    pub sink: &'a mut Sink,
}

/// The `Host` that a backend gets.
pub(crate) fn host<'r>(scope: &Scope<'r>) -> Cow<'r, [u8]> {
    if scope.route.is_some_and(|route| route.policy.is_standard) {
        let host = scope.rewritten_host().map_or(scope.request.authority(), str::as_bytes);
        return if host.is_empty() { &b"_"[..] } else { host }.into();
    }
    let own = own_headers(scope).iter().find(|(name, _)| *name == header::HOST);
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
    is_rewritten: bool,
    sink: &mut impl HeaderSink,
) {
    let decided = context.extras.as_ref().map_or(&[][..], |extras| &extras.to_backend);
    if context.is_standard()
        && (!decided.is_empty() || scope.filters().any(|filters| !filters.request.is_empty()))
    {
        return filtered(context, scope, decided).iter().for_each(|header| sink.pass(header));
    }
    let own = own_headers(scope);
    let prefix = scope.route.filter(|_| is_rewritten);
    let prefix =
        prefix.and_then(|route| route.policy.headers.forwarded_prefix.as_ref()?.header(scope));
    if own.is_empty() && decided.is_empty() && prefix.is_none() {
        set_forwarded(context, scope.request, sink);
        return pass_on(context, scope.request, sink);
    }
    let prefix = prefix.map(|prefix| (HeaderName::from_static("X-Forwarded-Prefix"), Some(prefix)));
    let decided = decided.iter().chain(&prefix);
    let mut others = ExceptHeaders { names: decided.clone().map(|(name, _)| name).collect(), sink };
    for (name, value) in own.iter().filter(|(name, _)| *name != header::HOST) {
        value.header(scope).inspect(|value| others.add(name, value));
    }
    others.names.extend(own.iter().map(|(name, _)| name));
    set_forwarded(context, scope.request, &mut others);
    pass_on(context, scope.request, &mut others);
    for (name, value) in decided {
        value.as_ref().inspect(|value| sink.add(name, value));
    }
}

/// The headers for a standard route's backend. The filters come last, so they can also change the
/// headers that the proxy sets.
fn filtered(
    context: &RequestContext,
    scope: &Scope,
    decided: &[(HeaderName, Option<HeaderValue>)],
) -> Headers {
    let mut headers = Headers::default();
    set_forwarded(context, scope.request, &mut headers);
    pass_on(context, scope.request, &mut headers);
    for (name, value) in decided {
        headers.remove(name);
        value.iter().for_each(|value| headers.append(name, value));
    }
    scope.filters().for_each(|filters| filters.request.apply_to_request(&mut headers));
    headers
}

/// Passes on the client's headers, except hop-by-hop ones and those that the proxy sets itself.
pub(crate) fn pass_on(context: &RequestContext, head: &RequestHead, sink: &mut impl HeaderSink) {
    let has_options = head.headers.get_all(&header::CONNECTION).any(|it| it != b"keep-alive");
    let (mut has_host, mut has_crumbs, is_standard) = (false, false, context.is_standard());
    let set_by_rules = context.extras.as_ref().map_or(&[][..], |extras| &extras.set_by_rules);
    for header in head.headers.iter() {
        match header.known() {
            // A snippet's header is passed on whatever its name, and even if `Connection` lists it.
            known if set_by_rules.iter().any(|name| header.is(name)) && !stops_here(known) => {
                sink.pass(header)
            }
            _ if has_options && head.headers.lists(&header::CONNECTION, header.name()) => {}
            Some(Known::XForwardedHost) => has_host = true,
            // HTTP/2 sends each cookie by itself.
            Some(Known::Cookie) if head.version == Version::HTTP_2 => has_crumbs = true,
            known if stops_here(known) => {}
            // Headers that only a proxy should send are dropped unless a trusted proxy sent them.
            // That holds on every host, since one backend may serve several.
            _ if is_for_proxies(header.name()) && !head.is_forwarded() => {}
            _ if header.has_plain_name() => sink.pass(header),
            _ if is_standard && is_harmless_token(header.name()) => sink.pass(header),
            _ if is_standard => {}
            _ if allows_odd_names(context) && is_harmless_odd(header.name()) => sink.pass(header),
            _ if head.provenance.allows_underscores && is_harmless(header.name()) => {
                sink.pass(header)
            }
            _ => {}
        }
    }
    let mut join = |new_name, name: &HeaderName| {
        head.header(name).inspect(|value| sink.set(new_name, value));
    };
    if let Some(name) = context.settings.forwarding.header.as_ref().filter(|_| !is_standard) {
        join("X-Original-Forwarded-For", name);
    }
    if has_host && !is_standard {
        join("X-Original-Forwarded-Host", &header::X_FORWARDED_HOST);
    }
    if has_crumbs {
        join("cookie", &header::COOKIE);
    }
}

/// The protocol that the client asks to switch to, if the backend may be asked too.
#[inline]
pub(crate) fn upgrade(context: &RequestContext) -> Option<&[u8]> {
    let protocols = context.head.headers.get(&header::UPGRADE)?;
    // HTTP/2 inside a tunnel would reach every path of the backend, past all guards.
    let is_http = tokens(ascii_text(protocols)?.as_bytes()).any(|token| {
        let token = token.to_ascii_lowercase();
        token.starts_with(b"h2") || token.starts_with(b"http/") || token.starts_with(b"tls/")
    });
    (context.head.version == Version::HTTP_11 && !is_http).then_some(protocols)
}

/// Whether a backend's response header is about its connection to the proxy.
#[inline]
pub(crate) fn is_hop_by_hop(header: Header<'_>) -> bool {
    use Known::*;
    matches!(
        header.known(),
        Some(Connection | KeepAlive | ProxyConnection | TransferEncoding | Upgrade)
    )
}

/// Whether a backend's response header is hidden from the client unless a rule passes it on.
#[inline]
pub(crate) fn is_kept_back(header: Header<'_>) -> bool {
    matches!(header.known(), Some(Known::Date | Known::Server | Known::XPad))
        || (header.name_starts_with("x-accel-") && is_for_the_proxy(header))
}

/// Whether it is one of the `X-Accel-*` headers that nginx knows. It passes on any other.
#[cold]
fn is_for_the_proxy(header: Header<'_>) -> bool {
    const NAMES: [&str; 5] = [
        "x-accel-buffering",
        "x-accel-charset",
        "x-accel-expires",
        "x-accel-limit-rate",
        "x-accel-redirect",
    ];
    NAMES.iter().any(|name| header.name().eq_ignore_ascii_case(name.as_bytes()))
}

/// The headers in the form that h2 takes, without those that it cannot send.
pub(crate) fn for_http2(mut headers: Headers) -> HeaderMap {
    static WARNINGS: LogThrottle = LogThrottle::new(Duration::from_mins(1));
    let is_bad_te = |it: Header| it.known() == Some(Known::Te) && it.value() != b"trailers";
    headers.retain(|header| !is_hop_by_hop(header) && !is_bad_te(header));
    let (map, lost) = headers.into_map();
    if let Some(name) = lost.filter(|_| WARNINGS.allows()) {
        tracing::warn!(
            "dropped the header \"{name:.64}\", as HTTP/2 cannot carry its name or a control byte in its value"
        );
    }
    map
}

impl HeaderSink for Headers {
    fn pass(&mut self, header: Header<'_>) {
        self.copy(header);
    }

    fn add(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.append(name, value);
    }

    fn set(&mut self, name: &'static str, value: &[u8]) {
        self.append(&HeaderName::from_static(name), value);
    }
}

impl<Sink: HeaderSink> HeaderSink for ExceptHeaders<'_, Sink> {
    fn pass(&mut self, header: Header<'_>) {
        if !self.has(header.name()) {
            self.sink.pass(header);
        }
    }

    fn add(&mut self, name: &HeaderName, value: &HeaderValue) {
        if !self.has(name.as_str().as_bytes()) {
            self.sink.add(name, value);
        }
    }

    fn set(&mut self, name: &'static str, value: &[u8]) {
        if !self.has(name.as_bytes()) {
            self.sink.set(name, value);
        }
    }
}

impl<Sink> ExceptHeaders<'_, Sink> {
    fn has(&self, name: &[u8]) -> bool {
        let as_read =
            |byte: u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' };
        self.names
            .iter()
            .any(|each| each.as_str().bytes().map(as_read).eq(name.iter().copied().map(as_read)))
    }
}

fn allows_odd_names(context: &RequestContext) -> bool {
    let own = context.policy().and_then(|policy| policy.headers.allows_odd_names);
    own.unwrap_or(context.settings.forwarding.allows_odd_names)
}

fn own_headers<'r>(scope: &Scope<'r>) -> &'r [(HeaderName, Template)] {
    scope.route.map_or(&[], |route| &route.policy.headers.to_backend)
}

fn set_forwarded(context: &RequestContext, head: &RequestHead, sink: &mut impl HeaderSink) {
    let (client, scheme) = (head.client_text(), head.public_scheme());
    if !head.request_id.is_empty() {
        sink.set("X-Request-ID", head.request_id);
    }
    sink.set("X-Real-IP", client.as_bytes());
    match context.settings.forwarding.appends_to_chain() {
        true => sink.set("X-Forwarded-For", &head.full_forwarded_for()),
        false => sink.set("X-Forwarded-For", client.as_bytes()),
    }
    sink.set("X-Forwarded-Host", head.public_authority());
    let is_standard = context.is_standard();
    let port = match is_standard {
        true => head.public_port_or(head.connection.public_port()),
        false => head.public_port(),
    };
    sink.set("X-Forwarded-Port", itoa::Buffer::new().format(port).as_bytes());
    sink.set("X-Forwarded-Proto", scheme.as_bytes());
    if !is_standard {
        sink.set("X-Forwarded-Scheme", scheme.as_bytes());
        sink.set("X-Scheme", scheme.as_bytes());
    }
}

/// Whether a backend would believe that only a proxy sends this header.
#[inline]
fn is_for_proxies(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"forwarded")
        || name.get(..12).is_some_and(|start| start.eq_ignore_ascii_case(b"x-forwarded-"))
        || is_certificate_header(name)
}

/// Whether a name is plain but for its underscores. CGI reads `_` as `-`, so it must not pose as a
/// header that the proxy sets.
fn is_harmless(name: &[u8]) -> bool {
    let read_as: Vec<_> = name.iter().map(|&byte| if byte == b'_' { b'-' } else { byte }).collect();
    read_as.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
        && !is_for_proxies(&read_as)
        && HeaderName::try_from(&*read_as).is_ok_and(|name| !stops_here(name.known()))
}

/// Like [`is_harmless`], for a name with any punctuation that HTTP allows.
fn is_harmless_token(name: &[u8]) -> bool {
    HeaderName::try_from(name).is_ok() && is_harmless_odd(name)
}

/// Like [`is_harmless`], for a name with any punctuation at all. PHP reads `.` and `[` as `-` too.
fn is_harmless_odd(name: &[u8]) -> bool {
    let as_read = |&byte: &u8| if byte.is_ascii_alphanumeric() { byte } else { b'-' };
    is_harmless(&name.iter().map(as_read).collect::<Vec<_>>())
}

#[inline]
fn stops_here(name: Option<Known>) -> bool {
    use Known::*;
    matches!(
        name,
        Some(
            Host | Connection
                | KeepAlive
                | ProxyConnection
                | Te
                | Upgrade
                | Expect
                | TransferEncoding
                | ContentLength
                | Http2Settings
                | Proxy
                | XRequestId
                | XRealIp
                | XForwardedFor
                | XForwardedHost
                | XForwardedPort
                | XForwardedProto
                | XForwardedScheme
                | XScheme
                | XOriginalForwardedFor
                | XOriginalForwardedHost
        )
    )
}
