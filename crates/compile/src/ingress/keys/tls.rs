//! The ConfigMap keys for TLS handshakes.

use lodesman_route::settings::tls::TicketKey;

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::{
        tls::{set_ciphers_for_clients, set_groups, set_protocols},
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
        |settings, text| set_ciphers_for_clients(&mut settings.tls.offer, text),
    ),
    key(
        "ssl-ecdh-curve",
        "auto",
        "The key exchanges that clients may use, separated by colons: `X25519MLKEM768`, `X25519`, `prime256v1` and `secp384r1`.",
        |settings, text| set_groups(&mut settings.tls.offer, text),
    ),
    key(
        "ssl-session-cache",
        "true",
        "Keeps TLS sessions in memory, so that clients can resume them.",
        |settings, text| set(&mut settings.tls.sessions.uses_cache, boolean(text)),
    ),
    key(
        "ssl-session-cache-size",
        "10m",
        "The memory for those sessions. `1m` holds about 4,000.",
        |settings, text| {
            let size = size_limit(text)?.and_then(|size| usize::try_from(size).ok());
            let size = size.ok_or_else(|| expected("a size such as 10m", text));
            set(&mut settings.tls.sessions.cache_size, size)
        },
    ),
    key(
        "ssl-session-timeout",
        "10m",
        "How long after a full handshake its session can be resumed.",
        |settings, text| set(&mut settings.tls.sessions.timeout, duration(text)),
    ),
    key(
        "ssl-session-tickets",
        "false",
        "Hands each client its session as an encrypted ticket.",
        |settings, text| set(&mut settings.tls.sessions.uses_tickets, boolean(text)),
    ),
    key(
        "ssl-session-ticket-key",
        "",
        "With `ssl-session-tickets`, lets every replica read the others' tickets: 48 or 80 random bytes, in base64.",
        |settings, text| {
            let refusal = || Invalid::from("expected 48 or 80 bytes in base64".to_owned());
            let key = TicketKey::from_base64(text).ok_or_else(refusal);
            set(&mut settings.tls.sessions.ticket_key, key)
        },
    )
    .secret(),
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
