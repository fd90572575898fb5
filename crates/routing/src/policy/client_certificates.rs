//! Client certificates. A handshake takes any, or none; each request is then judged by it.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, Method, StatusCode};
use lodesman_objects::Name;

use crate::{
    Connection, Policy, Reply, RequestHead, Route,
    annotations::{Closes, Declaration, Resolver, Risk::*, declare, set, value::*},
    pattern::Pattern,
    release::identity,
    tls::{
        trust::{Distrust, Trust},
        variable::TlsVariable,
    },
};

const SECRET: &str = "auth-tls-secret";

static HEADERS: [(&str, TlsVariable); 4] = [
    ("ssl-client-verify", TlsVariable::Outcome),
    ("ssl-client-subject-dn", TlsVariable::Subject),
    ("ssl-client-issuer-dn", TlsVariable::Issuer),
    ("ssl-client-cert", TlsVariable::EscapedPem),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct ClientCertificates {
    asked: Asked,
    /// Set once the Secret has been read.
    pub auth: Option<Arc<ClientAuth>>,
}

/// What a host demands of its clients.
#[derive(Debug)]
pub struct ClientAuth {
    /// Equal for those that demand the same.
    pub id: u64,
    asked: Asked,
    trust: Trust,
}

#[derive(Clone, Debug, Default)]
struct Asked {
    secret: Option<Name>,
    mode: Mode,
    depth: u32,
    subject: Option<(Name, Pattern)>,
    error_page: Option<Name>,
    passes_certificate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
enum Mode {
    #[default]
    On,
    Off,
    Optional,
    OptionalNoCa,
}

pub(crate) enum Admission<'a> {
    Granted,
    /// The request gets this path of the host in place of its own.
    ErrorPage(&'a str),
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        SECRET,
        "",
        "The Secret whose `ca.crt`, and `ca.crl` if any, judge the host's clients.",
        |policy, text| set(&mut policy.client_certificates.asked.secret, reference(text)),
    )
    .risk(Medium)
    .guards_host(),
    declare::<Policy>(
        "auth-tls-verify-client",
        "on",
        "`on`, `off`, `optional` (none is needed) or `optional_no_ca` (nor a known issuer).",
        |policy, text| {
            use Mode::*;
            let modes =
                [("on", On), ("off", Off), ("optional", Optional), ("optional_no_ca", OptionalNoCa)];
            // ingress-nginx reads what it does not know as "on", so this spelling is about.
            let text = if text == "true" { "on" } else { text };
            set(&mut policy.client_certificates.asked.mode, one_of(text, &modes))
        },
    )
    .risk(Medium)
    .guards_host()
    .needs("auth-tls-secret"),
    declare::<Policy>(
        "auth-tls-verify-depth",
        "1",
        "How many intermediate authorities a client's chain may have.",
        |policy, text| set(&mut policy.client_certificates.asked.depth, count(text)),
    )
    .guards_host()
    .needs("auth-tls-secret"),
    declare::<Policy>(
        "auth-tls-match-cn",
        "",
        "An expression that starts with `CN=`. A subject that does not hold a match gets 403.",
        |policy, text| {
            if !text.starts_with("CN=") {
                return Err(expected("an expression that starts with CN=", text));
            }
            policy.client_certificates.asked.subject = Some((text.into(), pattern(text)?));
            Ok(())
        },
    )
    .risk(High)
    .guards_host(),
    declare::<Policy>(
        "auth-tls-error-page",
        "",
        "In place of 400 for a bad or missing certificate: a URL to redirect to, or a path to serve.",
        |policy, text| {
            let is_fit = ["/", "http://", "https://"].iter().any(|start| text.starts_with(start))
                && text.bytes().all(|byte| byte.is_ascii_graphic())
                && !(text.starts_with('/') && text.contains(['?', '%']));
            let page = is_fit.then(|| Name::from(text));
            let page = page.ok_or_else(|| expected("a URL or a plain path", text));
            set(&mut policy.client_certificates.asked.error_page, page)
        },
    )
    .risk(High)
    .needs("auth-tls-secret"),
    declare::<Policy>(
        "auth-tls-pass-certificate-to-upstream",
        "false",
        "Sends the client's certificate in `ssl-client-cert`.",
        |policy, text| set(&mut policy.client_certificates.asked.passes_certificate, boolean(text)),
    )
    .needs("auth-tls-secret"),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    let asked = policy.client_certificates.asked.clone();
    let Some(name) = &asked.secret else {
        if asked.subject.is_some() {
            resolver.close(policy, Closes::Host, "auth-tls-match-cn", "it needs `auth-tls-secret`");
        }
        return;
    };
    let trust = resolver.secret(name).and_then(|secret| {
        Trust::read(&secret, asked.depth.max(1) as usize)
            .map_err(|cause| format!("the Secret {} cannot be used: {cause}", secret.key))
    });
    match trust {
        Ok(trust) => {
            let subject = asked.subject.as_ref().map(|(text, _)| text);
            let rest = (asked.mode, subject, &asked.error_page, asked.passes_certificate);
            let id = identity((trust.id, rest));
            policy.client_certificates.auth = Some(Arc::new(ClientAuth { id, asked, trust }));
        }
        Err(cause) => drop(resolver.close(policy, Closes::Host, SECRET, cause)),
    }
}

/// Whether backends take this header for the proxy's word on the client's certificate.
pub fn is_certificate_header(name: &str) -> bool {
    name.starts_with("ssl-client-") && HEADERS.iter().any(|(each, _)| *each == name)
}

impl ClientAuth {
    /// Whether a handshake asks for a certificate.
    pub fn asks(&self) -> bool {
        self.asked.mode != Mode::Off
    }

    /// The subjects of the authorities, in DER.
    pub fn authorities(&self) -> &[Vec<u8>] {
        &self.trust.subjects
    }

    /// What the backend is told. A name without a value only keeps the client's own header back.
    pub fn headers(
        &self,
        route: &Route,
        connection: &Connection,
    ) -> impl Iterator<Item = (HeaderName, Option<HeaderValue>)> {
        let is_routes_own = |name| route.policy.headers.to_backend.iter().any(|it| it.0 == name);
        HEADERS.iter().filter_map(move |&(name, variable)| {
            let is_sent = variable != TlsVariable::EscapedPem || self.asked.passes_certificate;
            let session = connection.tls.as_deref().filter(|_| is_sent);
            let value = session.and_then(|session| variable.read(session)?.try_into().ok());
            (is_sent || !is_routes_own(name)).then(|| (HeaderName::from_static(name), value))
        })
    }

    pub(crate) fn admit(&self, request: &RequestHead) -> Result<Admission<'_>, Reply> {
        let Asked { mode, subject, .. } = &self.asked;
        let peer = request.connection.tls.as_ref().and_then(|session| session.peer.as_deref());
        match (mode, peer.map(|peer| peer.verify(&self.trust))) {
            (Mode::On, None) => return self.refuse(request, "the host needs a client certificate"),
            (Mode::Off, _)
            | (_, None | Some(Ok(())))
            | (Mode::OptionalNoCa, Some(Err(Distrust::UnknownIssuer | Distrust::SelfSigned))) => {}
            (_, Some(Err(_))) => return self.refuse(request, "the client certificate is bad"),
        }
        if let Some((_, pattern)) = subject
            && !pattern.is_match(peer.map_or("", |peer| &peer.subject).as_bytes())?
        {
            return Err(Reply::new(StatusCode::FORBIDDEN, "`auth-tls-match-cn` does not match"));
        }
        Ok(Admission::Granted)
    }

    /// Whether a request without a certificate is turned away.
    pub(crate) fn insists(&self) -> bool {
        self.asked.mode == Mode::On || self.asked.subject.is_some()
    }

    fn refuse(&self, request: &RequestHead, reason: &'static str) -> Result<Admission<'_>, Reply> {
        let only_reads = matches!(*request.method, Method::GET | Method::HEAD);
        match self.asked.error_page.as_deref() {
            Some(url) if !url.starts_with('/') => {
                Err(Reply { location: Some(url.into()), ..Reply::new(StatusCode::FOUND, reason) })
            }
            Some(path) if only_reads => Ok(Admission::ErrorPage(path)),
            _ => Err(Reply::new(StatusCode::BAD_REQUEST, reason)),
        }
    }
}
