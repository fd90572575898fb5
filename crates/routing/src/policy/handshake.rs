//! What a host's handshakes offer, and whether its backend makes them instead.

use crate::{
    Policy,
    annotations::{Declaration, Resolver, declare, set, value::*},
    tls::Offer,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct HostHandshake {
    pub passes_through: bool,
    /// Only its ciphers count.
    pub offer: Offer,
    pub prefers_own_ciphers: Option<bool>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "ssl-passthrough",
        "false",
        "Relays the host's TLS connections, unopened, to the Service of its path `/`.",
        |policy, text| set(&mut policy.handshake.passes_through, boolean(text)),
    ),
    declare("ssl-ciphers", "", "Replaces the key `ssl-ciphers` for the host.", |policy, text| {
        policy.handshake.offer.set_ciphers(text)
    }),
    declare(
        "ssl-prefer-server-ciphers",
        "",
        "`false` lets the client's order of ciphers decide.",
        |policy, text| set(&mut policy.handshake.prefers_own_ciphers, boolean(text)),
    ),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    if policy.handshake.passes_through && !resolver.settings.tls.allows_passthrough {
        resolver.warn("ssl-passthrough", "it has no effect without --enable-ssl-passthrough");
        policy.handshake.passes_through = false;
    }
}
