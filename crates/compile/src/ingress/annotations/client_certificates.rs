//! The annotations that make a host ask its clients for a certificate.

use std::sync::Arc;

use lodesman_objects::Name;
use lodesman_route::{ClientAuth, hash::identity, policy::client_certificates::VerifyMode};

use crate::{
    ingress::{
        declaration::{Declaration, annotation, set},
        policy::{Closes, IngressPolicy},
        resolver::Resolver,
        risk::Risk,
        value::*,
    },
    shared::certificates::read_trust,
};

const SECRET: &str = "auth-tls-secret";

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        SECRET,
        "",
        "The Secret whose `ca.crt`, and `ca.crl` if it has one, verify the host's client certificates.",
        |policy, text| set(&mut policy.client_certificates.secret, reference(text)),
    )
    .reads_request()
    .risk(Risk::Medium)
    .guards_host(),
    annotation(
        "auth-tls-verify-client",
        "on",
        "`on` requires a trusted certificate. `optional` also accepts none, and `optional_no_ca` also one from an unknown issuer. `off` asks for none.",
        |policy, text| {
            use VerifyMode::*;
            let modes = [
                ("on", On),
                ("off", Off),
                ("optional", Optional),
                ("optional_no_ca", OptionalNoCa),
            ];
            // ingress-nginx reads any unknown value as "on", so some Ingresses say "true".
            let text = if text == "true" { "on" } else { text };
            set(&mut policy.client_certificates.required.mode, one_of(text, &modes))
        },
    )
    .risk(Risk::Medium)
    .guards_host()
    .needs("auth-tls-secret"),
    annotation(
        "auth-tls-verify-depth",
        "1",
        "How many intermediate authorities a client's chain may have.",
        |policy, text| set(&mut policy.client_certificates.depth, count(text)),
    )
    .guards_host()
    .needs("auth-tls-secret"),
    annotation(
        "auth-tls-match-cn",
        "",
        "A regular expression that starts with `CN=`. A client whose certificate's subject does not match gets 403.",
        |policy, text| {
            if !text.starts_with("CN=") {
                return Err(expected("an expression that starts with CN=", text));
            }
            policy.client_certificates.required.subject = Some((text.into(), pattern(text)?));
            Ok(())
        },
    )
    .risk(Risk::High)
    .guards_host()
    .needs("auth-tls-secret"),
    annotation(
        "auth-tls-error-page",
        "",
        "In place of 400 for a bad or missing certificate: a URL to redirect to, or a path to serve.",
        |policy, text| {
            let is_fit = ["/", "http://", "https://"].iter().any(|start| text.starts_with(start))
                && text.bytes().all(|byte| byte.is_ascii_graphic())
                && !(text.starts_with('/') && text.contains(['?', '%']));
            let page = is_fit.then(|| Name::from(text));
            let page = page.ok_or_else(|| expected("a URL or a plain path", text));
            set(&mut policy.client_certificates.required.error_page, page)
        },
    )
    .risk(Risk::High)
    .needs("auth-tls-secret"),
    annotation(
        "auth-tls-pass-certificate-to-upstream",
        "false",
        "Sends the client's certificate in `ssl-client-cert`.",
        |policy, text| {
            set(&mut policy.client_certificates.required.passes_certificate, boolean(text))
        },
    )
    .needs("auth-tls-secret"),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let required = policy.client_certificates.required.clone();
    let depth = policy.client_certificates.depth;
    let Some(name) = &policy.client_certificates.secret else { return };
    let trust = resolver.secret(name).and_then(|secret| {
        read_trust(&secret, depth.max(1) as usize)
            .map_err(|cause| format!("the Secret {} cannot be used: {cause}", secret.key).into())
    });
    match trust {
        Ok(trust) => {
            let subject = required.subject.as_ref().map(|(text, _)| text);
            let rest = (required.mode, subject, &required.error_page, required.passes_certificate);
            let id = identity((trust.id, rest));
            policy.client_certificates.auth = Some(Arc::new(ClientAuth { id, required, trust }));
        }
        Err(cause) => drop(resolver.close(policy, Closes::Host, SECRET, cause)),
    }
}
