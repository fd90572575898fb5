//! The ConfigMap keys for TLS handshakes.

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::{
        tls::{set_ciphers, set_protocols},
        *,
    },
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "ssl-protocols",
        "TLSv1.2 TLSv1.3",
        "The TLS versions that clients may use.",
        |settings, text| set_protocols(&mut settings.tls.offer, text),
    ),
    key(
        "ssl-ciphers",
        "ECDHE+AESGCM:ECDHE+CHACHA20",
        "The TLS 1.2 ciphers that clients may use, in OpenSSL's format.",
        |settings, text| set_ciphers(&mut settings.tls.offer, text),
    ),
    key(
        "ssl-reject-handshake",
        "false",
        "Fails a TLS handshake that names no host, or a host that no rule or alias has.",
        |settings, text| set(&mut settings.tls.rejects_unknown_names, boolean(text)),
    )
    .guards_route(),
    key("use-http2", "true", "Lets clients speak HTTP/2.", |settings, text| {
        set(&mut settings.tls.uses_http2, boolean(text))
    }),
    key(
        "proxy-ssl-location-only",
        "false",
        "Stops an Ingress's `proxy-ssl-*` annotations from applying to other Ingresses on the same host.",
        |settings, text| set(&mut settings.keeps_backend_tls_to_ingress, boolean(text)),
    ),
];
