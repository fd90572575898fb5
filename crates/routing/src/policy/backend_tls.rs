//! TLS towards backends: whether they are verified, and which certificate they are shown.

mod client;
mod profile;

use std::sync::Arc;

use lodesman_objects::{Name, Severity};
use rustls::pki_types::ServerName;

use self::client::{DEFAULT_NAME, Wishes};
pub use self::{
    client::TlsClient,
    profile::{Authorities, RemoteTls, TlsProfile},
};
use crate::{
    Certificate, Policy,
    annotations::{Closes, Declaration, Resolver, Risk::*, declare, set, value::*},
    tls::{Offer, trust::Trust},
};

const SECRET: &str = "proxy-ssl-secret";
const VERIFY: &str = "proxy-ssl-verify";

#[derive(Clone, Debug, Default)]
pub struct BackendTls {
    /// `None` verifies nothing, and shows no certificate.
    pub client: Option<Arc<TlsClient>>,
    pub(crate) secret: Option<Name>,
    /// Unset, only an ExternalName outside the cluster is verified.
    pub(crate) verifies: Option<bool>,
    outside: TlsProfile,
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
        "",
        "`on`: a backend whose certificate is not trusted gives 502. `off`: not even an ExternalName is verified.",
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
    let verifies = asked.verifies == Some(true);
    let is_asked = verifies || asked.sends_name || asked.offer != Offer::default();
    if asked.secret.is_none() && !is_asked {
        if let Some(name) = asked.name.clone() {
            let wishes = Wishes { name: Some(name), ..Wishes::default() };
            policy.backend_tls.outside = TlsProfile::new(wishes, false);
        }
        return;
    }
    if !policy.protocol.is_secure() {
        let message = "`proxy-ssl-*` annotations have no effect unless this is HTTPS or GRPCS";
        resolver.warn_moot("backend-protocol", message);
        return;
    }
    if verifies && asked.name.is_none() {
        let message =
            format!("without `proxy-ssl-name`, the certificates of pods must cover {DEFAULT_NAME}");
        resolver.warn(VERIFY, message);
    }
    if asked.secret.is_none() && !verifies {
        let message =
            "without it ingress-nginx ignores `proxy-ssl-*`; here they shape the handshake";
        resolver.warn(SECRET, message).severity = Severity::Note;
    }
    let guard = if asked.secret.is_some() { SECRET } else { VERIFY };
    match asked.build(resolver) {
        Ok((client, outside)) => {
            policy.backend_tls.client = Some(Arc::new(client));
            policy.backend_tls.outside = outside;
        }
        Err(cause) => drop(resolver.close(policy, Closes::Route, guard, cause)),
    }
}

impl BackendTls {
    /// How an ExternalName outside the cluster is verified. With `None` it is treated like a pod.
    pub fn outside(&self) -> Option<&TlsProfile> {
        match self.verifies {
            Some(false) => None,
            Some(true) if self.name.is_some() => None,
            _ => Some(&self.outside),
        }
    }

    /// The client for pods, and the profile for ExternalNames.
    fn build(&self, resolver: &mut Resolver) -> Result<(TlsClient, TlsProfile), String> {
        let verifies = self.verifies == Some(true);
        let mut wishes = Wishes {
            name: self.name.clone(),
            sends_name: self.sends_name,
            offer: self.offer.clone(),
            ..Wishes::default()
        };
        match &self.secret {
            None if verifies => return Err("it needs `proxy-ssl-secret`".into()),
            None => {}
            Some(name) => {
                let secret = resolver.secret(name)?;
                let unfit = |cause| format!("the Secret {} cannot be used: {cause}", secret.key);
                let has_key = secret.data.get("tls.key").is_some_and(|key| !key.is_empty());
                if has_key {
                    wishes.certificate = Some(Certificate::read(&secret).map_err(unfit)?.key);
                }
                let depth = if verifies { self.depth.max(1) as usize } else { profile::DEPTH };
                wishes.verifier.own = match Trust::read(&secret, depth) {
                    Ok(trust) => Some(Arc::new(trust)),
                    Err(cause) if verifies || !has_key => return Err(unfit(cause)),
                    // The Secret is there only for the certificate that the proxy shows.
                    Err(_) => None,
                };
                wishes.verifier.accepts_default_name = verifies;
            }
        }
        let outside = TlsProfile::new(wishes.clone(), verifies);
        wishes.name = wishes.name.or_else(|| DEFAULT_NAME.try_into().ok());
        wishes.verifier.own = wishes.verifier.own.filter(|_| verifies);
        wishes.verifier.accepts_default_name = false;
        Ok((TlsClient::new(wishes).map_err(|cause| cause.to_string())?, outside))
    }
}

/// Charts ship both spellings.
pub(crate) fn on_or_true(text: &str) -> Result<bool, Invalid> {
    boolean(text).or_else(|_| switch(text))
}
