//! A snippet's `gzip` or `brotli` directives. What they leave unset comes from the level around them,
//! and in the end from the ConfigMap's keys.

use std::{sync::Arc, time::SystemTime};

use lodesman_http::{Headers, header};

use crate::pattern::Pattern;

#[derive(Clone, Debug, Default)]
pub struct CompressionRules {
    pub is_enabled: Option<bool>,
    pub level: Option<u32>,
    pub min_length: Option<u64>,
    pub types: Option<Arc<Vec<String>>>,
    /// This and the following rules exist only for gzip.
    pub spared_agents: Option<Arc<Vec<Pattern>>>,
    /// Responses get `Vary: Accept-Encoding`.
    pub varies: Option<bool>,
    pub allows_http10: Option<bool>,
    pub proxied: Option<Arc<Vec<Proxied>>>,
}

/// A reason to compress the response to a request that has a `Via` header, as one from a CDN does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proxied {
    /// It overrules the other reasons.
    Off,
    Any,
    Auth,
    Expired,
    /// `Cache-Control` has this word.
    CacheControl(&'static str),
    NoLastModified,
    NoEtag,
}

impl CompressionRules {
    /// These rules, with `outer`'s in place of those that are unset.
    pub fn or(&self, outer: &Self) -> Self {
        Self {
            is_enabled: self.is_enabled.or(outer.is_enabled),
            level: self.level.or(outer.level),
            min_length: self.min_length.or(outer.min_length),
            types: self.types.as_ref().or(outer.types.as_ref()).cloned(),
            spared_agents: self.spared_agents.as_ref().or(outer.spared_agents.as_ref()).cloned(),
            varies: self.varies.or(outer.varies),
            allows_http10: self.allows_http10.or(outer.allows_http10),
            proxied: self.proxied.as_ref().or(outer.proxied.as_ref()).cloned(),
        }
    }

    /// The rules in force, for `levels` from the outermost to the innermost.
    pub fn of<'a>(levels: impl Iterator<Item = &'a Self>) -> Self {
        levels.fold(Self::default(), |outer, level| level.or(&outer))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.is_enabled.is_none()
            && self.level.is_none()
            && self.min_length.is_none()
            && self.types.is_none()
            && self.spared_agents.is_none()
            && self.varies.is_none()
            && self.allows_http10.is_none()
            && self.proxied.is_none()
    }
}

impl Proxied {
    pub const NAMES: [(&str, Self); 9] = [
        ("off", Self::Off),
        ("any", Self::Any),
        ("auth", Self::Auth),
        ("expired", Self::Expired),
        ("no-cache", Self::CacheControl("no-cache")),
        ("no-store", Self::CacheControl("no-store")),
        ("private", Self::CacheControl("private")),
        ("no_last_modified", Self::NoLastModified),
        ("no_etag", Self::NoEtag),
    ];

    /// As in nginx, the first of `Expires`, `Cache-Control` and the validators that the response
    /// has decides.
    pub(crate) fn allows(
        reasons: &[Self],
        request: &Headers,
        response: &Headers,
        now: SystemTime,
    ) -> bool {
        let has = |reason| reasons.contains(&reason);
        if has(Self::Off) {
            return false;
        }
        if has(Self::Any) || has(Self::Auth) && request.contains(&header::AUTHORIZATION) {
            return true;
        }
        if response.contains(&header::EXPIRES) {
            let expires = response.text(&header::EXPIRES).map(httpdate::parse_http_date);
            return has(Self::Expired) && matches!(expires, Some(Ok(date)) if date < now);
        }
        if response.contains(&header::CACHE_CONTROL) {
            return reasons.iter().any(|reason| match reason {
                Self::CacheControl(word) => response.lists(&header::CACHE_CONTROL, word.as_bytes()),
                _ => false,
            });
        }
        !(has(Self::NoLastModified) && response.contains(&header::LAST_MODIFIED)
            || has(Self::NoEtag) && response.contains(&header::ETAG))
    }
}
