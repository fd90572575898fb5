//! What the commands that run in a pod read: the address of a webhook, and the environment.

use std::{env, net::IpAddr, str::FromStr};

#[derive(Clone)]
pub struct ListenAddress(pub Option<IpAddr>, pub u16);

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected :PORT or IP:PORT";
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        let address = match host.trim_matches(['[', ']']) {
            "" => None,
            "localhost" => Some([127, 0, 0, 1].into()),
            address => Some(address.parse().map_err(|_| EXPECTED)?),
        };
        Ok(Self(address, port.parse().map_err(|_| EXPECTED)?))
    }
}

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
