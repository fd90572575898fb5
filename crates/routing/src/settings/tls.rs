//! What handshakes offer.

use crate::{
    Settings,
    annotations::{Declaration, declare, set, value::*},
    tls::Offer,
};

#[derive(Clone, Debug, Default)]
pub struct TlsSettings {
    pub uses_http2: bool,
    pub(crate) offer: Offer,
    pub(crate) rejects_unknown_names: bool,
    pub(crate) keeps_backend_tls_to_ingress: bool,
    /// `--enable-ssl-passthrough`.
    pub(crate) allows_passthrough: bool,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "ssl-protocols",
        "TLSv1.2 TLSv1.3",
        "The versions that clients may use.",
        |settings, text| settings.tls.offer.set_protocols(text),
    ),
    declare(
        "ssl-ciphers",
        "ECDHE+AESGCM:ECDHE+CHACHA20",
        "The ciphers of TLS 1.2 that they may use, in OpenSSL's form.",
        |settings, text| settings.tls.offer.set_ciphers(text),
    ),
    declare::<Settings>(
        "ssl-reject-handshake",
        "false",
        "Fails a handshake that names no host, or one that no rule or alias has.",
        |settings, text| set(&mut settings.tls.rejects_unknown_names, boolean(text)),
    )
    .guards_route(),
    declare("use-http2", "true", "Lets clients speak HTTP/2.", |settings, text| {
        set(&mut settings.tls.uses_http2, boolean(text))
    }),
    declare(
        "proxy-ssl-location-only",
        "false",
        "Keeps an Ingress's `proxy-ssl-*` from the other Ingresses of its hosts.",
        |settings, text| set(&mut settings.tls.keeps_backend_tls_to_ingress, boolean(text)),
    ),
];
