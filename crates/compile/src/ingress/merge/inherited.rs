//! Passes the settings of a host's `server-snippet`s, and of the `http-snippet`, down to the host's
//! routes. As in nginx, the innermost level that has a directive wins.

use std::sync::Arc;

use lodesman_route::{BackendTls, Route, table::HostHandshake};

use crate::ingress::{
    compiler::Compiled,
    policy::{IngressPolicy, block::Setting},
    settings::IngressSettings,
};

/// The settings that stand around all routes of one host, one for each directive.
pub(super) struct Inherited<'a> {
    settings: Vec<&'a Setting>,
    /// The policy of an Ingress without annotations.
    global: &'a IngressPolicy,
}

impl<'a> Inherited<'a> {
    /// `ingresses` must be sorted oldest first.
    pub fn new(ingresses: &[&'a Compiled], global: &'a IngressSettings) -> Self {
        let own = ingresses.iter().find_map(|each| each.policy.blocks.server.as_ref());
        let of_server = own.into_iter().chain(&global.snippets.server).flat_map(|it| &it.settings);
        let mut settings: Vec<&Setting> = Vec::new();
        for setting in global.snippets.http_settings.iter().chain(of_server) {
            settings.retain(|outer| outer.directive != setting.directive);
            settings.push(setting);
        }
        Self { settings, global: &global.policy }
    }

    /// `own` is the policy of the route's Ingress.
    pub fn pass_to(&self, route: &mut Arc<Route>, own: &IngressPolicy) {
        let is_inherited = |setting: &&&Setting| {
            (setting.concerns)(own.protocol)
                && !own.blocks.applied.contains(&setting.directive)
                && !(setting.has_own)(own, self.global)
        };
        let mut settings = self.settings.iter().filter(is_inherited).peekable();
        if settings.peek().is_none() {
            return;
        }
        let mut policy = IngressPolicy { runtime: route.policy.clone(), ..own.clone() };
        settings.for_each(|setting| setting.apply_to(&mut policy));
        let route = Arc::make_mut(route);
        // `proxy_ssl_verify off` is for the backends of which no annotation says otherwise.
        if policy.backend_tls.verifies == Some(false) {
            let all = route.traffic.members.iter_mut().filter_map(|member| member.tls.as_mut());
            for tls in all.filter(|tls| tls.is_default) {
                *tls = Arc::new(BackendTls { client: tls.client.clone(), ..BackendTls::default() });
            }
        }
        route.policy = policy.runtime;
    }

    /// Adds what the snippets say of the handshake with clients, where no annotation says it.
    pub fn complete(&self, handshake: &mut HostHandshake) {
        if !self.settings.iter().any(|setting| setting.directive.starts_with("ssl_")) {
            return;
        }
        let mut policy = self.global.clone();
        self.settings.iter().for_each(|setting| setting.apply_to(&mut policy));
        let (offer, asked) = (&mut handshake.offer, &policy.handshake);
        offer.lacks_tls12 = asked.offer.lacks_tls12;
        offer.ciphers = offer.ciphers.take().or_else(|| asked.offer.ciphers.clone());
        handshake.prefers_own_ciphers = handshake.prefers_own_ciphers.or(asked.prefers_own_ciphers);
    }
}
