//! The ConfigMap keys that say which proxies in front are trusted to name the client.

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::{addresses::ranges, *},
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "use-proxy-protocol",
        "false",
        "Every connection to the HTTP and HTTPS ports must begin with a PROXY protocol header.",
        |settings, text| set(&mut settings.forwarding.uses_proxy_protocol, boolean(text)),
    ),
    key(
        "use-forwarded-headers",
        "false",
        "Takes the client's address, scheme, host and port from a trusted proxy's `X-Forwarded-*`.",
        |settings, text| set(&mut settings.forwarding.uses_headers, boolean(text)),
    ),
    key(
        "enable-real-ip",
        "false",
        "Takes only the client's address from a trusted proxy's headers.",
        |settings, text| set(&mut settings.forwarding.uses_real_ip, boolean(text)),
    ),
    key(
        "forwarded-for-header",
        "X-Forwarded-For",
        "The header that holds the client's address.",
        |settings, text| set(&mut settings.forwarding.header, header_name(text)),
    ),
    key(
        "proxy-real-ip-cidr",
        "",
        "The addresses of trusted proxies. If unset, only private addresses may name the client in a header, but anyone may give the scheme, host and port.",
        |settings, text| set(&mut settings.forwarding.trusted, ranges(text)),
    )
    .guards_route(),
    key(
        "compute-full-forwarded-for",
        "false",
        "With `use-forwarded-headers`, appends to `X-Forwarded-For` instead of replacing it.",
        |settings, text| set(&mut settings.forwarding.computes_full_chain, boolean(text)),
    ),
];
