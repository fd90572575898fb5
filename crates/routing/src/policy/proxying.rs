//! How a backend is spoken to.

use std::time::Duration;

use crate::{
    Policy,
    annotations::{Declaration, Risk::*, declare, set, value::*},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum BackendProtocol {
    #[default]
    Http,
    Https,
    Grpc,
    Grpcs,
    /// HTTPS for a client that came over TLS, else HTTP.
    Auto,
}

/// All but `connect` bound the gaps between bytes, not the whole exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
    pub send: Duration,
    /// A snippet's `client_body_timeout`.
    pub client_body: Option<Duration>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare(
        "default-backend",
        "",
        "The Service that answers, on its first port, when the route has no ready endpoint, and makes its error pages.",
        |policy, text| set(&mut policy.default_backend, service_name(text)),
    ),
    declare(
        "backend-protocol",
        "HTTP",
        "`HTTP`, `HTTPS`, `GRPC`, `GRPCS`, or `AUTO_HTTP`, which is HTTPS if the client's connection is.",
        |policy, text| {
            use BackendProtocol::*;
            let protocols = [
                ("HTTP", Http),
                ("HTTPS", Https),
                ("GRPC", Grpc),
                ("GRPCS", Grpcs),
                ("AUTO_HTTP", Auto),
            ];
            set(&mut policy.protocol, one_of(text, &protocols))
        },
    ),
    declare::<Policy>(
        "proxy-body-size",
        "1m",
        "The largest request body; `0` is unlimited.",
        |policy, text| set(&mut policy.body_limit, size_limit(text)),
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "proxy-connect-timeout",
        "5",
        "Seconds to wait for a connection to an endpoint.",
        |policy, text| set(&mut policy.timeouts.connect, seconds(text)),
    )
    .also_key(),
    declare::<Policy>(
        "proxy-read-timeout",
        "60",
        "Seconds that a backend may stay silent.",
        |policy, text| set(&mut policy.timeouts.read, seconds(text)),
    )
    .also_key(),
    declare::<Policy>(
        "proxy-send-timeout",
        "60",
        "Seconds that a backend may take no more of the request.",
        |policy, text| set(&mut policy.timeouts.send, seconds(text)),
    )
    .also_key(),
];

impl BackendProtocol {
    pub fn is_secure(self) -> bool {
        matches!(self, Self::Https | Self::Grpcs | Self::Auto)
    }

    /// Never `Auto`.
    pub(crate) fn for_client(self, is_secure: bool) -> Self {
        match self {
            Self::Auto if is_secure => Self::Https,
            Self::Auto => Self::Http,
            fixed => fixed,
        }
    }

    pub fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::Grpcs)
    }
}
