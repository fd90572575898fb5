//! Keeps a client on one member of a traffic split, by its affinity cookie or by a hash of some
//! value.

use std::fmt;

use smallvec::SmallVec;

use super::cookie::Cookie;
use crate::{condition::StickyBy, hash, request::RequestHead, split::Member, table::route::Route};

pub(crate) enum Stuck<'a> {
    ByCookie(&'a str),
    /// With the hash of the value.
    ByHash(&'a StickyBy, u64),
}

impl Route {
    /// The member that this client is kept on. `weights` are the live weights of the request's
    /// draw, so neither a cookie nor a hash can lead to a member that the draw could not give.
    pub(crate) fn stuck(
        &self,
        request: &RequestHead,
        weights: &[u64],
    ) -> Option<(usize, Stuck<'_>)> {
        let (members, affinity) = (&self.traffic.members, &self.policy.affinity);
        if members.len() < 2 {
            return None;
        }
        let pinned = (affinity.is_on.then(|| Cookie::of(request, &affinity.name)).flatten())
            .and_then(|cookie| cookie.version(members))
            .filter(|&member| weights[member] > 0 && members[member].can_be_pinned);
        if let Some(member) = pinned {
            return Some((member, Stuck::ByCookie(&affinity.name)));
        }
        let by = self.policy.sticky_by.as_deref()?;
        let hash = hash::fixed(by.read(request).filter(|value| !value.is_empty())?);
        Some((member_at(hash, members, weights)?, Stuck::ByHash(by, hash)))
    }
}

/// Maps the hash onto the members' weights, laid end to end. They are sorted by name, so that
/// reordering an Ingress's paths moves no client.
fn member_at(hash: u64, members: &[Member], weights: &[u64]) -> Option<usize> {
    let mut order: SmallVec<[usize; 4]> = (0..members.len()).collect();
    order.sort_by_key(|&member| {
        let backend = &members[member].backend;
        (&backend.service.name, &backend.name)
    });
    let point = (u128::from(hash) * u128::from(weights.iter().sum::<u64>())) >> 64;
    let mut end = 0;
    order.into_iter().find(|&member| {
        end += u128::from(weights[member]);
        point < end
    })
}

impl fmt::Display for Stuck<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (by, hash) = match self {
            Self::ByCookie(name) => return write!(f, "the cookie {name} pins it"),
            Self::ByHash(StickyBy::ClientIp, hash) => ("client-ip".into(), hash),
            Self::ByHash(StickyBy::Value(source), hash) => {
                let (kind, name) = source.words();
                (format!("{kind}({name:?})"), hash)
            }
        };
        let percent = *hash as f64 * 100.0 / 2f64.powi(64);
        write!(f, "`lodesman/sticky-by`: {by} hashes to {percent:.2} of 100")
    }
}
