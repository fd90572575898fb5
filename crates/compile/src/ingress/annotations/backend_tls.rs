//! The `proxy-ssl-*` annotations, which say whether a backend's certificate is verified, and which
//! certificate the proxy shows to it.

use std::sync::Arc;

use lodesman_objects::Severity;
use lodesman_route::{
    Offer, TlsClient, TlsProfile,
    tls::{
        client::{ClientOptions, DEFAULT_NAME},
        profile::DEFAULT_DEPTH,
        trust::Trust,
    },
};
use rustls::pki_types::ServerName;

use crate::{
    ingress::{
        declaration::{Declaration, annotation, set},
        policy::{
            Closes, IngressPolicy,
            options::{BackendTlsOptions, RemoteTls},
        },
        resolver::{Resolver, Unusable},
        risk::Risk,
        value::{
            tls::{set_ciphers, set_protocols},
            *,
        },
    },
    shared::certificates::{read_certificate, read_trust},
};

const SECRET: &str = "proxy-ssl-secret";
const VERIFY: &str = "proxy-ssl-verify";

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        SECRET,
        "",
        "A Secret. The proxy shows its `tls.crt` to the backend, and verifies the backend with its `ca.crt` and `ca.crl`.",
        |policy, text| set(&mut policy.backend_tls.secret, reference(text)),
    )
    .risk(Risk::Medium)
    .guards_route(),
    annotation(
        VERIFY,
        "",
        "With `on`, a backend whose certificate is not trusted gives 502. With `off`, not even an ExternalName is verified.",
        |policy, text| set(&mut policy.backend_tls.verifies, on_or_true(text)),
    )
    .guards_route(),
    annotation(
        "proxy-ssl-verify-depth",
        "1",
        "How many intermediate authorities a backend's chain may have.",
        |policy, text| set(&mut policy.backend_tls.depth, count(text)),
    )
    .guards_route(),
    annotation(
        "proxy-ssl-name",
        "",
        "The name that a backend's certificate must cover.",
        |policy, text| {
            let name = ServerName::try_from(text.to_ascii_lowercase());
            set(&mut policy.backend_tls.name, name.map_err(|_| expected("a host's name", text)))
        },
    )
    .risk(Risk::High),
    annotation(
        "proxy-ssl-server-name",
        "off",
        "`on` sends `proxy-ssl-name` to the backend as SNI.",
        |policy, text| set(&mut policy.backend_tls.sends_name, on_or_true(text)),
    ),
    annotation(
        "proxy-ssl-protocols",
        "TLSv1.2 TLSv1.3",
        "The TLS versions that are offered to a backend.",
        |policy, text| set_protocols(&mut policy.backend_tls.offer, text),
    ),
    annotation(
        "proxy-ssl-ciphers",
        "",
        "The TLS 1.2 ciphers that are offered to a backend, in OpenSSL's format.",
        |policy, text| set_ciphers(&mut policy.backend_tls.offer, text),
    )
    .risk(Risk::Medium),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let asked = &*policy.backend_tls;
    let verifies = asked.verifies == Some(true);
    let is_asked = verifies || asked.sends_name || asked.offer != Offer::default();
    if asked.secret.is_none() && !is_asked {
        if let Some(name) = asked.name.clone() {
            let options = ClientOptions { name: Some(name), ..ClientOptions::default() };
            policy.backend_tls.outside = TlsProfile::new(options, false);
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

impl BackendTlsOptions {
    /// Builds the TLS client for pods, and the profile for ExternalName Services.
    fn build(&self, resolver: &mut Resolver) -> Result<(TlsClient, TlsProfile), Unusable> {
        let verifies = self.verifies == Some(true);
        let mut options = ClientOptions {
            name: self.name.clone(),
            sends_name: self.sends_name,
            offer: self.offer.clone(),
            ..ClientOptions::default()
        };
        match &self.secret {
            None if verifies => return Err("it needs `proxy-ssl-secret`".into()),
            None => {}
            Some(name) => {
                let secret = resolver.secret(name)?;
                let unfit = |cause| format!("the Secret {} cannot be used: {cause}", secret.key);
                let has_key = secret.data.get("tls.key").is_some_and(|key| !key.is_empty());
                if has_key {
                    options.certificate = Some(read_certificate(&secret).map_err(unfit)?.key);
                }
                let depth = if verifies { self.depth.max(1) as usize } else { DEFAULT_DEPTH };
                options.verifier.own = match read_trust(&secret, depth) {
                    Ok(trust) => Some(Arc::new(trust)),
                    Err(cause) if verifies || !has_key => return Err(unfit(cause).into()),
                    // The Secret is there only for the certificate that the proxy shows.
                    Err(_) => None,
                };
                options.verifier.accepts_default_name = verifies;
            }
        }
        let outside = TlsProfile::new(options.clone(), verifies);
        options.name = options.name.or_else(|| DEFAULT_NAME.try_into().ok());
        options.verifier.own = options.verifier.own.filter(|_| verifies);
        options.verifier.accepts_default_name = false;
        Ok((TlsClient::new(options).map_err(|cause| cause.to_string())?, outside))
    }
}

impl RemoteTls {
    /// Reads the Secret into `profile`. If that fails, the profile trusts no certificate at all.
    pub(crate) fn resolve(
        &self,
        profile: &mut TlsProfile,
        resolver: &mut Resolver,
    ) -> Result<(), Unusable> {
        let (mut options, mut outcome) = (ClientOptions::default(), Ok(()));
        match &self.secret {
            _ if self.is_off => {}
            None => return Ok(()),
            Some(name) => {
                let trust = resolver.secret(name).and_then(|secret| {
                    read_trust(&secret, DEFAULT_DEPTH).map_err(|cause| {
                        format!("the Secret {} cannot be used: {cause}", secret.key).into()
                    })
                });
                let trust = trust.or_else(|cause| {
                    outcome = Err(cause);
                    Trust::of(&[], DEFAULT_DEPTH)
                });
                options.verifier.own = Some(Arc::new(trust?));
            }
        }
        *profile = TlsProfile::new(options, true);
        outcome
    }
}
