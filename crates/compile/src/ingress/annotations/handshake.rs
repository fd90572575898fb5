//! The annotations for a host's TLS handshake: its ciphers, and passing it through to the backend.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    value::{tls::set_ciphers_for_clients, *},
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "ssl-passthrough",
        "false",
        "Relays the host's TLS connections, without decrypting them, to the Service of its path `/`.",
        |policy, text| set(&mut policy.handshake.passes_through, boolean(text)),
    ),
    annotation(
        "ssl-ciphers",
        "",
        "Replaces the key `ssl-ciphers` for the host.",
        |policy, text| set_ciphers_for_clients(&mut policy.handshake.offer, text),
    ),
    annotation(
        "ssl-prefer-server-ciphers",
        "",
        "With `false`, the client's order of ciphers decides.",
        |policy, text| set(&mut policy.handshake.prefers_own_ciphers, boolean(text)),
    ),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    if policy.handshake.passes_through && !resolver.settings.allows_passthrough {
        resolver.warn("ssl-passthrough", "it has no effect without --enable-ssl-passthrough");
        policy.handshake.passes_through = false;
    }
}
