//! What keeps a client on one version, in place of a draw.

use std::{borrow::Cow, fmt};

use smallvec::SmallVec;

use super::{Member, condition::Source};
use crate::{
    RequestHead, Route,
    balance::{Cookie, hash},
};

/// `lodesman/sticky-by`.
#[derive(Clone, Debug)]
pub(crate) enum StickyBy {
    Value(Source),
    ClientIp,
}

pub(crate) enum Stuck<'a> {
    ByCookie(&'a str),
    /// With the hash of the value.
    ByHash(&'a StickyBy, u64),
}

impl Route {
    /// The member that this client is kept on. `weights` are the live ones of the request's draw,
    /// so neither a cookie nor a hash leads where the draw could not.
    pub(crate) fn stuck(
        &self,
        request: &RequestHead,
        weights: &[u64],
    ) -> Option<(usize, Stuck<'_>)> {
        let (members, affinity) = (&self.release.members, &self.policy.affinity);
        if members.len() < 2 {
            return None;
        }
        let pinned = (affinity.is_on.then(|| Cookie::of(request, &affinity.name)).flatten())
            .and_then(|cookie| cookie.version(members))
            .filter(|&member| weights[member] > 0 && members[member].can_be_pinned);
        if let Some(member) = pinned {
            return Some((member, Stuck::ByCookie(&affinity.name)));
        }
        let by = self.policy.rules.sticky_by.as_ref()?;
        let hash = hash::fixed(by.read(request).filter(|value| !value.is_empty())?);
        Some((member_at(hash, members, weights)?, Stuck::ByHash(by, hash)))
    }
}

/// The weights lie end to end by name, so that reordering paths moves nobody.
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

impl StickyBy {
    fn read<'r>(&self, request: &RequestHead<'r>) -> Option<Cow<'r, [u8]>> {
        match self {
            Self::Value(source) => source.read(request),
            Self::ClientIp => {
                Some(request.origin.client.to_canonical().to_string().into_bytes().into())
            }
        }
    }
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
