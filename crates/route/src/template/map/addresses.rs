//! Finds an address among the ranges of a `geo` block. The narrowest range that has it wins.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use foldhash::HashMap;
use ipnet::IpNet;
use lodesman_http::header;

use crate::{ranges::Ranges, request::RequestHead};

/// Each range leads to a number, which the owner uses as an index.
#[derive(Debug, Default)]
pub struct AddressKeys {
    /// For these addresses, the last one in `X-Forwarded-For` is looked up instead.
    pub proxies: Ranges,
    /// That step is repeated for as long as it leads to another of the `proxies`.
    pub is_recursive: bool,
    ranges: HashMap<IpNet, usize>,
    /// The prefix lengths in use. A search takes one lookup for each, however many ranges there are.
    lengths: BTreeSet<u8>,
}

impl AddressKeys {
    /// A range that is given again replaces the earlier one.
    pub fn insert(&mut self, range: IpNet, index: usize) {
        self.ranges.insert(range.trunc(), index);
        self.lengths.insert(range.prefix_len());
    }

    pub fn remove(&mut self, range: IpNet) {
        self.ranges.remove(&range.trunc());
    }

    /// As in nginx, a text that is no address counts as 255.255.255.255.
    pub(crate) fn find(&self, text: &[u8], request: &RequestHead) -> Option<usize> {
        let address = str::from_utf8(text).ok().and_then(|text| text.parse::<IpAddr>().ok());
        let address = address.map_or(Ipv4Addr::BROADCAST.into(), |address| {
            self.behind_proxies(address.to_canonical(), request)
        });
        let of_length = |length: &u8| self.ranges.get(&IpNet::new(address, *length).ok()?.trunc());
        self.lengths.iter().rev().find_map(of_length).copied()
    }

    fn behind_proxies(&self, mut address: IpAddr, request: &RequestHead) -> IpAddr {
        if !self.proxies.contains(address) {
            return address;
        }
        let chain = request.header(&header::X_FORWARDED_FOR).unwrap_or_default();
        for entry in chain.rsplit(|byte| b", ".contains(byte)).filter(|it| !it.is_empty()) {
            let text = str::from_utf8(entry).unwrap_or_default();
            let with_port = |_| text.parse::<SocketAddr>().map(|address| address.ip());
            let Ok(next) = text.parse::<IpAddr>().or_else(with_port) else { break };
            address = next.to_canonical();
            if !self.is_recursive || !self.proxies.contains(address) {
                break;
            }
        }
        address
    }
}
