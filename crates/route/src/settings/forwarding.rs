//! Finds the client's address when a load balancer or another proxy stands in front.

use std::net::{IpAddr, SocketAddr};

use lodesman_http::{HeaderName, Headers};

use crate::{connection::Connection, ranges::Ranges, request::Provenance};

#[derive(Clone, Debug, Default)]
pub struct Forwarding {
    pub uses_proxy_protocol: bool,
    /// The header that holds the client's address.
    pub header: Option<HeaderName>,
    /// A header with `_` in its name counts, and is passed on.
    pub allows_underscores: bool,
    /// The same holds for any other punctuation, such as `.`.
    pub allows_odd_names: bool,
    pub uses_headers: bool,
    pub uses_real_ip: bool,
    pub computes_full_chain: bool,
    /// The proxies that are trusted. `None` if the operator has named none.
    pub trusted: Option<Ranges>,
}

impl Forwarding {
    pub fn provenance(&self, connection: &Connection, headers: &Headers) -> Provenance {
        let peer = connection.peer().ip();
        let allows_underscores = self.allows_underscores | self.allows_odd_names;
        let is_on = self.uses_headers || self.uses_real_ip || connection.proxied.is_some();
        if !is_on || !self.trusts(peer) {
            return Provenance {
                client: peer,
                trusts_headers: false,
                is_from_proxy: false,
                trusts_connection: false,
                allows_underscores,
                is_internal: false,
            };
        }
        let hop = connection.last_hop();
        let reads_header = (self.uses_headers || connection.proxied.is_none()) && self.trusts(hop);
        let names_client = reads_header && self.is_proxy(hop);
        Provenance {
            client: if names_client { self.client_in(headers, hop) } else { hop },
            trusts_headers: reads_header && self.uses_headers,
            is_from_proxy: names_client && self.uses_headers,
            trusts_connection: true,
            allows_underscores,
            is_internal: false,
        }
    }

    /// Whether `X-Forwarded-*` is believed from some IPv4 peers, but not from all.
    pub fn trusts_headers_of_some(&self) -> bool {
        self.uses_headers && self.trusted.as_ref().is_some_and(|ranges| !ranges.has_all_of_ipv4())
    }

    /// Whether a header names the client, and any private peer is believed.
    pub fn believes_private_peers(&self) -> bool {
        let reads_header = self.uses_headers || self.uses_real_ip && !self.uses_proxy_protocol;
        reads_header && self.trusted.is_none()
    }

    /// Whether the peer's PROXY header is believed, and what it says of the scheme, host and port.
    /// By default every peer is believed, or redirects would loop behind a load balancer with
    /// public addresses.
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

    /// The rightmost address in the header that is not a trusted proxy's. The client could have
    /// forged everything to the left of it.
    fn client_in(&self, headers: &Headers, hop: IpAddr) -> IpAddr {
        let lines = self.header.iter().flat_map(|name| headers.get_all(name));
        let entries = lines.flat_map(|line| line.split(|byte| b", \t".contains(byte)));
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
