//! A set of IP addresses, for allow lists and deny lists.

use std::net::IpAddr;

use ipnet::IpNet;

/// Sorted and disjoint, so that a long list costs a binary search.
#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<IpNet>);

impl Ranges {
    pub fn new(ranges: &[IpNet]) -> Self {
        let mut ranges = IpNet::aggregate(&ranges.to_vec());
        ranges.sort_unstable_by_key(IpNet::network);
        Self(ranges)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_all_of_ipv4(&self) -> bool {
        self.0.iter().any(|range| range.addr().is_ipv4() && range.prefix_len() == 0)
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|range| range.network() <= address);
        self.0[..after].last().is_some_and(|range| range.contains(&address))
    }
}
