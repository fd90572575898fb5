//! Writes the head of an HTTP/1.1 request to a backend.

use http::{HeaderValue, Method};
use lodesman_http::{
    Header, HeaderName, Known, header,
    http1::{write_header, write_length},
};
use lodesman_route::Forward;

use super::response_head::Expected;
use crate::request::{
    RequestContext,
    headers::{self, HeaderSink},
};

/// Room for the headers that the proxy adds.
const OWN_HEADERS_LENGTH: usize = 384;

/// A request's head, ready to be sent.
pub(crate) struct OutgoingRequest {
    pub head: HeadWriter,
    pub is_idempotent: bool,
    pub expected: Expected,
}

/// The text of a request's head, while headers are being added to it.
#[derive(Clone)]
pub(crate) struct HeadWriter {
    pub text: Vec<u8>,
    /// The head has NTLM, Negotiate or Kerberos credentials, which sign in the whole connection.
    pub signs_in: bool,
}

impl OutgoingRequest {
    /// `length` is `None` for a chunked body.
    pub fn new(context: &RequestContext, forward: &Forward, length: Option<u64>) -> Self {
        let head = context.routed_head();
        let scope = context.scope(&head);
        let target = forward.target_for(&head);
        let mut text = Vec::with_capacity(head.headers.size() + target.len() + OWN_HEADERS_LENGTH);
        let upgrade = headers::upgrade(context);
        let (sending, retries) =
            context.policy().map(|policy| (policy.sending, policy.retries)).unwrap_or_default();
        // HTTP/1.0 has neither upgrades nor chunks.
        let is_http10 = sending.is_http10 && upgrade.is_none() && length.is_some();
        let version = if is_http10 { b" HTTP/1.0\r\n" } else { b" HTTP/1.1\r\n" };
        for part in [head.method.as_str().as_bytes(), b" ", target, version] {
            text.extend_from_slice(part);
        }
        let mut writer = HeadWriter { text, signs_in: false };
        writer.set("Host", &headers::host(&scope));
        if let Some(protocols) = upgrade {
            writer.set("Upgrade", protocols);
            writer.set("Connection", b"upgrade");
        } else if let Some(option) = sending.connection {
            writer.set("Connection", option.as_bytes());
        }
        let is_framed = || {
            [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
                .iter()
                .any(|name| head.headers.contains(name))
        };
        match length {
            Some(0) if head.method.is_safe() || !is_framed() => {}
            length => write_length(&mut writer.text, length),
        }
        headers::to_backend(context, &scope, forward.target.is_some(), &mut writer);
        writer.text.extend_from_slice(b"\r\n");
        let expected = Expected {
            is_head: head.method == Method::HEAD,
            may_upgrade: upgrade.is_some(),
            keeps_all: context.needs_all_backend_headers(),
            closes: sending.closes(),
            is_signed_in: false,
            read_limit: context.client.read_limit(),
        };
        // A request that will not be retried counts as not idempotent, so that its pooled
        // connection is checked first. So does one whose retries are counted out by its route.
        let has_free_retry =
            retries.on.error && context.policy().is_none_or(|policy| policy.retry.is_none());
        Self {
            head: writer,
            is_idempotent: head.method.is_idempotent() && has_free_retry,
            expected,
        }
    }
}

impl HeaderSink for HeadWriter {
    #[inline]
    fn pass(&mut self, header: Header<'_>) {
        self.signs_in |= signs_in(header.known(), header.value());
        header.write_line(&mut self.text);
    }

    fn add(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.signs_in |= signs_in(name.known(), value.as_bytes());
        write_header(&mut self.text, name.as_str(), value.as_bytes());
    }

    #[inline(always)]
    fn set(&mut self, name: &'static str, value: &[u8]) {
        write_header(&mut self.text, name, value);
    }
}

/// Whether a header authenticates the connection that carries it, and not just one request.
#[inline]
fn signs_in(name: Option<Known>, value: &[u8]) -> bool {
    matches!(name, Some(Known::Authorization | Known::ProxyAuthorization)) && {
        // Some servers skip control bytes before the scheme, as they do spaces.
        let credentials =
            &value[value.iter().take_while(|byte| !byte.is_ascii_graphic()).count()..];
        [&b"NTLM"[..], b"Negotiate", b"Kerberos"].iter().any(|scheme| {
            credentials.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        })
    }
}
