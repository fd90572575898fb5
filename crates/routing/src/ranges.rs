//! A set of addresses.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::annotations::value::{Invalid, list};

/// Sorted and disjoint, so that a long list costs a binary search.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges(Vec<IpNet>);

impl Ranges {
    /// Addresses and CIDR ranges, separated by commas; at least one.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let ranges = list(text).map(range).collect::<Result<Vec<_>, _>>()?;
        if ranges.is_empty() {
            return Err("expected addresses or ranges, found none".to_owned().into());
        }
        let mut ranges = IpNet::aggregate(&ranges);
        ranges.sort_unstable_by_key(IpNet::network);
        Ok(Self(ranges))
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

pub(crate) fn range(text: &str) -> Result<IpNet, String> {
    let single = || text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    let parsed = text.parse::<IpNet>().map(|range| range.trunc()).or_else(|_| single());
    parsed.map_err(|_| format!("expected an address or a range such as 10.0.0.0/8, found {text:?}"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_search_agrees_with_asking_every_range(
            texts in prop::collection::vec("(192\\.0\\.2\\.1?[1-9]/(2[6-9]|3[0-2])|::[1-9]/12[5-8])", 1..8),
            address in "(192\\.0\\.2\\.[1-7]?[1-9]|::[0-9a-f])",
        ) {
            let address: IpAddr = address.parse().unwrap();
            let expected = texts.iter().any(|text| range(text).unwrap().contains(&address));
            prop_assert_eq!(Ranges::parse(&texts.join(", ")).unwrap().contains(address), expected);
        }
    }
}
