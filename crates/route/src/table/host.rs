//! One host of the table: its TLS settings, and either kind of rules.

use std::sync::Arc;

use super::{
    nginx::NginxRules,
    ordered::{OrderedRule, PathIndex, first_match},
    route::{Route, locations::Found},
    spellings::GuardedPaths,
};
use crate::{
    budget::StepLimit,
    name::Name,
    policy::client_certificates::ClientAuth,
    request::RequestHead,
    tls::{certificate::Certificate, offer::Offer},
};

/// The rules and TLS settings of one host name, which may be a wildcard.
#[derive(Debug, Default)]
pub struct Host {
    pub rules: HostRules,
    pub tls: HostTls,
    pub handshake: HostHandshake,
    /// The name of a guard that cannot be honoured. While it is set, all routes answer 503.
    pub closed_by: Option<Name>,
    /// Some route has a guard, so paths that can be read in several ways need a closer look.
    pub has_guards: bool,
    pub guarded_paths: GuardedPaths,
    /// The table may also lead to this host under other names.
    pub has_aliases: bool,
    /// Set on a host that only redirects, such as `www.a.com`, to the name of its target.
    pub twin_of: Option<Name>,
    /// Its only rules are for ACME challenges.
    pub has_only_challenges: bool,
    /// Set if there are many ordered rules.
    pub index: Option<Box<PathIndex>>,
}

/// How a host finds the route for a request.
#[derive(Debug)]
pub enum HostRules {
    /// nginx's search for a location: by the path alone, where the best match wins.
    Nginx(NginxRules),
    /// The rules are tried in order, and the first that matches wins.
    Ordered(Box<[OrderedRule]>),
}

/// Which certificate a host serves, if it has TLS at all.
#[derive(Clone, Debug, Default)]
pub enum HostTls {
    #[default]
    None,
    /// There is a `tls` section, but no certificate in it that fits.
    Default,
    Own(Arc<Certificate>),
}

/// What a host asks of a TLS handshake, before there is any request.
#[derive(Debug, Default)]
pub struct HostHandshake {
    pub client_auth: Option<Arc<ClientAuth>>,
    pub passthrough: Option<Arc<Route>>,
    /// Replaces the controller's ciphers. Only its `ciphers` count.
    pub offer: Offer,
    pub prefers_own_ciphers: Option<bool>,
}

impl Default for HostRules {
    fn default() -> Self {
        Self::Ordered(Box::default())
    }
}

impl Host {
    /// The route that the connection is passed through to. A closed route gives `None`, so that the
    /// proxy ends TLS and can answer 503.
    pub fn passthrough(&self, name: &str) -> Option<&Arc<Route>> {
        self.handshake.passthrough.as_ref().filter(|route| {
            *route.host == *name && self.closed_by.is_none() && route.policy.closed_by.is_none()
        })
    }

    /// A host without TLS or aliases.
    pub fn new(rules: HostRules) -> Self {
        let host = match &rules {
            HostRules::Nginx(nginx) => Self {
                guarded_paths: GuardedPaths::new(nginx.paths.routes(), nginx.server.as_ref()),
                has_only_challenges: are_only_challenges(nginx.paths.routes()),
                rules,
                ..Self::default()
            },
            HostRules::Ordered(list) => {
                Self { index: PathIndex::of(list), rules, ..Self::default() }
            }
        };
        let has_guards = host.routes().any(|route| {
            route.policy.is_guarded() || route.policy.fault.is_some() || route.is_acme_challenge()
        });
        Self { has_guards, ..host }
    }

    /// A host whose rules are tried in this order.
    pub fn ordered(rules: Vec<OrderedRule>) -> Self {
        Self::new(HostRules::Ordered(rules.into()))
    }

    /// The host's rules, if they are of nginx's kind.
    pub fn nginx(&self) -> Option<&NginxRules> {
        match &self.rules {
            HostRules::Nginx(rules) => Some(rules),
            HostRules::Ordered(_) => None,
        }
    }

    /// The routes that the rules lead to, without the locations inside them.
    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        let (paths, server, ordered) = match &self.rules {
            HostRules::Nginx(rules) => (rules.paths.routes(), rules.server.as_ref(), &[][..]),
            HostRules::Ordered(rules) => (&[][..], None, &rules[..]),
        };
        paths.iter().chain(server).chain(ordered.iter().map(|rule| &rule.route))
    }

    /// `path` is the request's path, normalised and perhaps rewritten.
    #[inline]
    pub(crate) fn find(
        &self,
        request: &RequestHead,
        path: &[u8],
    ) -> Result<Option<Found<'_>>, StepLimit> {
        match &self.rules {
            HostRules::Nginx(rules) => rules.find(path),
            HostRules::Ordered(rules) => {
                let rule = first_match(rules, self.index.as_deref(), request, path)?;
                rule.map(|rule| Found::at(&rule.route, path, true)).transpose()
            }
        }
    }

    /// In nginx's rules, one path that is a regular expression makes all paths of the host so.
    pub(crate) fn has_regex_paths(&self) -> bool {
        self.nginx().is_some_and(|rules| rules.paths.is_regex())
    }
}

fn are_only_challenges(routes: &[Arc<Route>]) -> bool {
    let written = routes.iter().filter(|route| !(route.is_implicit && route.is_default_backend));
    let mut written = written.peekable();
    written.peek().is_some() && written.all(|route| route.is_acme_challenge())
}
