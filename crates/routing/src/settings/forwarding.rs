//! Who the client is, when a load balancer or another proxy stands in front.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName};

use crate::{
    Connection, Origin, Settings,
    annotations::{Declaration, declare, set, value::*},
    ranges::Ranges,
};

#[derive(Clone, Debug, Default)]
pub struct Forwarding {
    pub uses_proxy_protocol: bool,
    /// The header that holds the client's address.
    pub header: Option<HeaderName>,
    /// A header with `_` in its name counts, and is passed on.
    pub allows_underscores: bool,
    uses_headers: bool,
    uses_real_ip: bool,
    computes_full_chain: bool,
    /// `None` when `proxy-real-ip-cidr` is unset.
    trusted: Option<Ranges>,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "use-proxy-protocol",
        "false",
        "Every connection to the HTTP and HTTPS ports must begin with a PROXY protocol header.",
        |settings, text| set(&mut settings.forwarding.uses_proxy_protocol, boolean(text)),
    ),
    declare(
        "use-forwarded-headers",
        "false",
        "Takes the client's address, scheme, host and port from a trusted proxy's `X-Forwarded-*`.",
        |settings, text| set(&mut settings.forwarding.uses_headers, boolean(text)),
    ),
    declare("enable-real-ip", "false", "Takes only the address from it.", |settings, text| {
        set(&mut settings.forwarding.uses_real_ip, boolean(text))
    }),
    declare(
        "forwarded-for-header",
        "X-Forwarded-For",
        "The header that holds that address.",
        |settings, text| set(&mut settings.forwarding.header, header_name(text)),
    ),
    declare::<Settings>(
        "proxy-real-ip-cidr",
        "",
        "The proxies that are trusted. Unset, only private addresses may name a client in a header, and anyone the scheme, host and port.",
        |settings, text| set(&mut settings.forwarding.trusted, Ranges::parse(text)),
    )
    .guards_route(),
    declare(
        "compute-full-forwarded-for",
        "false",
        "With `use-forwarded-headers`, appends to `X-Forwarded-For` instead of replacing it.",
        |settings, text| set(&mut settings.forwarding.computes_full_chain, boolean(text)),
    ),
];

impl Forwarding {
    pub fn origin(&self, connection: &Connection, headers: &HeaderMap) -> Origin {
        let peer = connection.peer().ip();
        let is_on = self.uses_headers || self.uses_real_ip || connection.proxied.is_some();
        if !is_on || !self.trusts(peer) {
            return Origin {
                client: peer,
                trusts_headers: false,
                is_from_proxy: false,
                trusts_connection: false,
                allows_underscores: self.allows_underscores,
                is_internal: false,
            };
        }
        let hop = connection.last_hop();
        let reads_header = (self.uses_headers || connection.proxied.is_none()) && self.trusts(hop);
        let names_client = reads_header && self.is_proxy(hop);
        Origin {
            client: if names_client { self.client_in(headers, hop) } else { hop },
            trusts_headers: reads_header && self.uses_headers,
            is_from_proxy: names_client && self.uses_headers,
            trusts_connection: true,
            allows_underscores: self.allows_underscores,
            is_internal: false,
        }
    }

    /// Whether some IPv4 peer's `X-Forwarded-*` count, and another's do not.
    pub(crate) fn trusts_headers_of_some(&self) -> bool {
        self.uses_headers && self.trusted.as_ref().is_some_and(|ranges| !ranges.has_all_of_ipv4())
    }

    /// Whether a header names the client, and any private peer is believed.
    pub(crate) fn believes_private_peers(&self) -> bool {
        let reads_header = self.uses_headers || self.uses_real_ip && !self.uses_proxy_protocol;
        reads_header && self.trusted.is_none()
    }

    /// Whether the peer's PROXY header counts, and its word on the scheme, host and port. By default
    /// anyone's does, or redirects would loop behind a load balancer with public addresses.
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted.as_ref().is_none_or(|ranges| ranges.contains(peer.to_canonical()))
    }

    /// Whether the address is a proxy's, which may say in a header who its client is.
    fn is_proxy(&self, address: IpAddr) -> bool {
        self.trusted.as_ref().map_or_else(|| is_private(address), |ranges| ranges.contains(address))
    }

    pub fn appends_to_chain(&self) -> bool {
        self.uses_headers && self.computes_full_chain
    }

    /// The rightmost address that is not a trusted proxy's: all left of it is the client's word.
    fn client_in(&self, headers: &HeaderMap, hop: IpAddr) -> IpAddr {
        let lines = self.header.iter().flat_map(|name| headers.get_all(name));
        let entries = lines.flat_map(|line| line.as_bytes().split(|byte| b", \t".contains(byte)));
        let mut client = hop;
        for entry in entries.rev().filter(|entry| !entry.is_empty()) {
            let text = std::str::from_utf8(entry).unwrap_or_default();
            let with_port = |_| text.parse::<SocketAddr>().map(|address| address.ip());
            let Ok(address) = text.parse::<IpAddr>().or_else(with_port) else { break };
            client = address.to_canonical();
            if !self.is_proxy(client) {
                break;
            }
        }
        client
    }
}

/// The private ranges, loopback, and 100.64.0.0/10, from which some clouds number their nodes.
fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_shared = matches!(address.octets(), [100, 64..=127, ..]);
            address.is_private() || address.is_loopback() || is_shared
        }
        IpAddr::V6(address) => address.is_unique_local() || address.is_loopback(),
    }
}
