//! The affinity cookie's value: `v1.KEY`, then `.SERVICE` or `.SERVICE-POD` for each pin, in hex.
//!
//! Routes may share a cookie, so each leaves the key and the others' pins as they are.

use std::fmt;

use md5::{Digest, Md5};
use smallvec::SmallVec;

use crate::{hash, request::RequestHead, split::Member};

const MOST_PINS: usize = 8;
const LONGEST_INHERITED: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cookie {
    /// The two fields of a cookie from ingress-nginx, each followed by `|`. ingress-nginx ignores
    /// what comes after them, so a client keeps its session if the cluster moves back.
    inherited: String,
    /// A random number. It is hashed to a pod when no pin names one.
    pub key: u64,
    /// Oldest first.
    pins: SmallVec<[Pin; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Pin {
    service: u64,
    pod: Option<u64>,
}

impl Cookie {
    pub fn new(key: u64) -> Self {
        Self { inherited: String::new(), key, pins: SmallVec::new() }
    }

    pub fn of(request: &RequestHead, name: &str) -> Option<Self> {
        Self::parse(std::str::from_utf8(request.cookie(name)?).ok()?)
    }

    /// The index of the member that the cookie pins the client to.
    pub fn version(&self, members: &[Member]) -> Option<usize> {
        let own = self.pins.iter().find_map(|pin| members.iter().position(|it| pin.names(it)));
        own.or_else(|| members.iter().position(|member| self.inherited_key(member).is_some()))
    }

    /// The tag of the member's pod that it names.
    pub fn pod(&self, member: &Member) -> Option<u64> {
        if let Some(pin) = self.pins.iter().find(|pin| pin.names(member)) {
            return pin.pod;
        }
        // In its persistent mode, ingress-nginx's key is a hash of the pod's address.
        let key = self.inherited_key(member).filter(|key| key.len() == 32)?;
        let (name, endpoints) = (&member.backend.name, member.endpoints());
        let at = endpoints.iter().position(|pod| md5(&format!("{name}{pod}")) == key)?;
        Some(endpoints.marks()[at].tag)
    }

    /// Pins the client to `chosen`, and returns whether the cookie has changed.
    pub fn pin(&mut self, members: &[Member], chosen: &Member, pod: Option<u64>) -> bool {
        let is_ours = |pin: &Pin| members.iter().any(|member| pin.names(member));
        let pin = Pin { service: chosen.backend.tag(), pod };
        if self.pins.iter().find(|pin| is_ours(pin)) == Some(&pin) {
            return false;
        }
        self.pins.retain(|pin| !is_ours(pin));
        if self.pins.len() == MOST_PINS {
            self.pins.remove(0);
        }
        self.pins.push(pin);
        true
    }

    /// ingress-nginx's first field, if its second names this member.
    fn inherited_key(&self, member: &Member) -> Option<&str> {
        let (key, backend) = self.inherited.strip_suffix('|')?.split_once('|')?;
        let name = &member.backend.name;
        (backend == md5(&(md5(name) + name))).then_some(key)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.splitn(3, '|');
        let (first, Some(second)) = (fields.next()?, fields.next()) else {
            return Self::parse_own(text);
        };
        let inherited = format!("{first}|{second}|");
        let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'|');
        if inherited.len() > LONGEST_INHERITED || !inherited.bytes().all(is_safe) {
            return None;
        }
        // The key is derived from ingress-nginx's cookie, so that parallel requests which carry it
        // all get the same key.
        let own = fields.next().and_then(Self::parse_own);
        Some(Self { inherited, ..own.unwrap_or_else(|| Self::new(hash::fixed(first))) })
    }

    fn parse_own(text: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = text.strip_prefix("v1.")?.split('.');
        let key = hex(fields.next()?)?;
        let pins = fields.take(MOST_PINS).map(|field| match field.split_once('-') {
            Some((service, pod)) => Some(Pin { service: hex(service)?, pod: Some(hex(pod)?) }),
            None => Some(Pin { service: hex(field)?, pod: None }),
        });
        Some(Self { pins: pins.collect::<Option<_>>()?, ..Self::new(key) })
    }
}

impl Pin {
    fn names(&self, member: &Member) -> bool {
        self.service == member.backend.tag()
    }
}

impl fmt::Display for Cookie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}v1.{:016x}", self.inherited, self.key)?;
        self.pins.iter().try_for_each(|pin| {
            write!(f, ".{:016x}", pin.service)?;
            pin.pod.map_or(Ok(()), |pod| write!(f, "-{pod:016x}"))
        })
    }
}

fn md5(text: &str) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(text).into()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_read_is_written_back_safely_and_means_the_same(
            text in r"([0-9a-f.; é]{0,4}\|){0,2}(v1\.)?([0-9a-f]{0,17}[.+-]?){0,5}",
        ) {
            if let Some(cookie) = Cookie::parse(&text) {
                let written = cookie.to_string();
                prop_assert!(written.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';'));
                prop_assert_eq!(Cookie::parse(&written), Some(cookie));
            }
        }
    }
}
