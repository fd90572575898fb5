//! Parses lists of addresses and CIDR ranges.

use std::net::IpAddr;

use ipnet::IpNet;
use lodesman_route::ranges::Ranges;

use super::{Invalid, list};

pub(crate) fn range(text: &str) -> Result<IpNet, String> {
    let single = || text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    let parsed = text.parse::<IpNet>().map(|range| range.trunc()).or_else(|_| single());
    parsed.map_err(|_| format!("expected an address or a range such as 10.0.0.0/8, found {text:?}"))
}

/// Addresses and CIDR ranges, separated by commas. There must be at least one.
pub(crate) fn ranges(text: &str) -> Result<Ranges, Invalid> {
    let all = list(text).map(range).collect::<Result<Vec<_>, _>>()?;
    if all.is_empty() {
        return Err("expected addresses or ranges, found none".to_owned().into());
    }
    Ok(Ranges::new(&all))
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
            prop_assert_eq!(ranges(&texts.join(", ")).unwrap().contains(address), expected);
        }
    }
}
