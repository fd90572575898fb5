//! The annotations that say how to speak to a backend: protocol, body size and timeouts.

use lodesman_route::BackendProtocol;

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "default-backend",
        "",
        "The Service that answers, on its first port, when the route has no ready endpoint. It also makes the pages for `custom-http-errors`.",
        |policy, text| set(&mut policy.default_backend, service_name(text)),
    ),
    annotation(
        "backend-protocol",
        "HTTP",
        "`HTTP`, `HTTPS`, `GRPC`, `GRPCS`, `FCGI`, or `AUTO_HTTP`, which is HTTPS if the client's connection is.",
        |policy, text| {
            use BackendProtocol::*;
            let protocols = [
                ("HTTP", Http),
                ("HTTPS", Https),
                ("GRPC", Grpc),
                ("GRPCS", Grpcs),
                ("FCGI", Fcgi),
                ("AUTO_HTTP", Auto),
            ];
            set(&mut policy.protocol, one_of(text, &protocols))
        },
    )
    .differs(super::fastcgi::difference)
    .vital(),
    annotation(
        "proxy-body-size",
        "1m",
        "The largest request body; `0` is unlimited.",
        |policy, text| set(&mut policy.body_limit, size_limit(text)),
    )
    .directive("client_max_body_size")
    .risk(Risk::Medium)
    .also_key(),
    annotation(
        "proxy-connect-timeout",
        "5",
        "Seconds to wait for a connection to an endpoint.",
        |policy, text| set(&mut policy.timeouts.connect, seconds(text)),
    )
    .also_key(),
    annotation(
        "proxy-read-timeout",
        "60",
        "Seconds to wait for the next bytes of a backend's response.",
        |policy, text| set(&mut policy.timeouts.read, seconds(text)),
    )
    .also_key(),
    annotation(
        "proxy-send-timeout",
        "60",
        "Seconds to wait for a backend to accept the next bytes of a request.",
        |policy, text| set(&mut policy.timeouts.send, seconds(text)),
    )
    .also_key(),
];

pub(super) fn resolve(policy: &mut IngressPolicy, _: &mut Resolver) {
    if policy.protocol.is_grpc() {
        policy.sending.always_streams = true;
    }
}
