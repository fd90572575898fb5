//! TLS towards backends: whether they are verified, and which certificate they are shown.

mod client;

use std::sync::Arc;

use lodesman_objects::{Name, Severity};
use rustls::pki_types::ServerName;

pub use self::client::TlsClient;
use self::client::Wishes;
use crate::{
    Certificate, Policy,
    annotations::{Closes, Declaration, Resolver, Risk::*, declare, set, value::*},
    tls::{Offer, trust::Trust},
};

const SECRET: &str = "proxy-ssl-secret";
const VERIFY: &str = "proxy-ssl-verify";
/// What nginx takes for the name, behind ingress-nginx's balancer.
const DEFAULT_NAME: &str = "upstream_balancer";

#[derive(Clone, Debug, Default)]
pub struct BackendTls {
    /// `None` verifies nothing, and shows no certificate.
    pub client: Option<Arc<TlsClient>>,
    pub(crate) secret: Option<Name>,
    verifies: bool,
    depth: u32,
    name: Option<ServerName<'static>>,
    sends_name: bool,
    offer: Offer,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        SECRET,
        "",
        "The Secret whose `tls.crt` a backend is shown, and whose `ca.crt` and `ca.crl` judge it.",
        |policy, text| set(&mut policy.backend_tls.secret, reference(text)),
    )
    .risk(Medium)
    .guards_route(),
    declare::<Policy>(
        VERIFY,
        "off",
        "`on`: a backend whose certificate is not trusted gives 502.",
        |policy, text| set(&mut policy.backend_tls.verifies, on_or_true(text)),
    )
    .guards_route(),
    declare::<Policy>(
        "proxy-ssl-verify-depth",
        "1",
        "How many intermediate authorities a backend's chain may have.",
        |policy, text| set(&mut policy.backend_tls.depth, count(text)),
    )
    .guards_route(),
    declare::<Policy>(
        "proxy-ssl-name",
        "",
        "The name that a backend's certificate must cover.",
        |policy, text| {
            let name = ServerName::try_from(text.to_ascii_lowercase());
            set(&mut policy.backend_tls.name, name.map_err(|_| expected("a host's name", text)))
        },
    )
    .risk(High),
    declare("proxy-ssl-server-name", "off", "`on` sends that name as SNI.", |policy, text| {
        set(&mut policy.backend_tls.sends_name, on_or_true(text))
    }),
    declare(
        "proxy-ssl-protocols",
        "TLSv1.2 TLSv1.3",
        "The versions that are offered to a backend.",
        |policy, text| policy.backend_tls.offer.set_protocols(text),
    ),
    declare::<Policy>(
        "proxy-ssl-ciphers",
        "",
        "The ciphers of TLS 1.2 that are offered to it, in OpenSSL's form.",
        |policy, text| policy.backend_tls.offer.set_ciphers(text),
    )
    .risk(Medium),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    let asked = &*policy.backend_tls;
    let is_asked = asked.verifies || asked.sends_name || asked.offer != Offer::default();
    if asked.secret.is_none() && !is_asked {
        return;
    }
    if !policy.protocol.is_secure() {
        let message = "`proxy-ssl-*` annotations have no effect unless this is HTTPS or GRPCS";
        resolver.warn_moot("backend-protocol", message);
        return;
    }
    if asked.verifies && asked.name.is_none() {
        let message = format!("without `proxy-ssl-name`, certificates must cover {DEFAULT_NAME}");
        resolver.warn(VERIFY, message);
    }
    if asked.secret.is_none() && !asked.verifies {
        let message =
            "without it ingress-nginx ignores `proxy-ssl-*`; here they shape the handshake";
        resolver.warn(SECRET, message).severity = Severity::Note;
    }
    let guard = if asked.secret.is_some() { SECRET } else { VERIFY };
    match asked.build(resolver) {
        Ok(client) => policy.backend_tls.client = Some(Arc::new(client)),
        Err(cause) => drop(resolver.close(policy, Closes::Route, guard, cause)),
    }
}

impl BackendTls {
    fn build(&self, resolver: &mut Resolver) -> Result<TlsClient, String> {
        let mut wishes = Wishes {
            name: self.name.clone().or_else(|| DEFAULT_NAME.try_into().ok()),
            sends_name: self.sends_name,
            offer: self.offer.clone(),
            ..Wishes::default()
        };
        match &self.secret {
            None if self.verifies => return Err("it needs `proxy-ssl-secret`".into()),
            None => {}
            Some(name) => {
                let secret = resolver.secret(name)?;
                let unfit = |cause| format!("the Secret {} cannot be used: {cause}", secret.key);
                let has_key = secret.data.get("tls.key").is_some_and(|key| !key.is_empty());
                if has_key {
                    wishes.certificate = Some(Certificate::read(&secret).map_err(unfit)?);
                }
                if self.verifies || !has_key {
                    let trust = Trust::read(&secret, self.depth.max(1) as usize).map_err(unfit)?;
                    wishes.trust = self.verifies.then_some(trust);
                }
            }
        }
        TlsClient::new(wishes).map_err(|cause| cause.to_string())
    }
}

/// Charts ship both spellings.
fn on_or_true(text: &str) -> Result<bool, Invalid> {
    boolean(text).or_else(|_| switch(text))
}
