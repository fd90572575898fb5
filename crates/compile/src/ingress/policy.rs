//! The result of reading an Ingress's annotations. The compiler makes the Ingress's routes from it.

pub(crate) mod block;
pub(crate) mod options;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use lodesman_objects::Name;
use lodesman_route::{
    BackendProtocol, Policy, Template,
    policy::{Shared, limits::Zone},
    template::Variables,
};

use self::{
    block::SnippetBlocks,
    options::{
        Aliases, AuthOptions, BackendTlsOptions, ClientCertificates, HandshakeOptions,
        PasswordOptions, RemoteTls,
    },
};
use super::{
    split::{canary::Canary, rules::Rules},
    value::Invalid,
};

/// The [`Policy`] that the Ingress's routes get, together with the values that only the compiler
/// needs. It dereferences to the former, so `policy.timeouts` and `policy.canary` both work.
///
/// The defaults that matter are declared with the annotations, not here.
#[derive(Clone, Debug, Default)]
pub struct IngressPolicy {
    pub(crate) runtime: Arc<Policy>,
    pub(crate) protocol: BackendProtocol,
    pub(crate) use_regex: bool,
    /// The Service that answers when a route has no ready endpoint.
    pub(crate) default_backend: Option<Name>,
    /// The ConfigMap of response headers.
    pub(crate) custom_headers: Option<Name>,
    /// The ConfigMap of FastCGI parameters.
    pub(crate) fastcgi_parameters: Option<Name>,
    /// The variables that the Ingress's snippets and paths set, and those of the ConfigMap.
    pub(crate) variables: Variables,
    /// The zones that `limit_req` may name.
    pub(crate) zones: Shared<Vec<Arc<Zone>>>,
    /// `service-match` and `service-weight`.
    pub(crate) rules: Shared<Rules>,
    pub(crate) canary: Shared<Canary>,
    pub(crate) aliases: Shared<Aliases>,
    pub(crate) backend_tls: Shared<BackendTlsOptions>,
    pub(crate) client_certificates: Shared<ClientCertificates>,
    pub(crate) handshake: Shared<HandshakeOptions>,
    pub(crate) password: Shared<PasswordOptions>,
    pub(crate) auth: Shared<AuthOptions>,
    pub(crate) mirror_tls: Shared<RemoteTls>,
    pub(crate) blocks: Shared<SnippetBlocks>,
}

/// What has to close when a guard cannot be honoured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Closes {
    Nothing,
    Route,
    Host,
}

impl IngressPolicy {
    /// Compiles text that may use the variables of this Ingress's snippets.
    pub(crate) fn template(&self, text: &str) -> Result<Template, Invalid> {
        Ok(Template::parse(text, &self.variables)?)
    }

    /// See [`Closes::apply`].
    pub(crate) fn close(&mut self, covers: Closes, guard: &str) -> &'static str {
        covers.apply(self, guard)
    }
}

impl Closes {
    /// Closes what `guard` would have protected, and returns the effect in words.
    pub(crate) fn apply(self, policy: &mut Policy, guard: &str) -> &'static str {
        policy.add_guard(guard);
        if self == Self::Host {
            policy.host_closed_by.get_or_insert_with(|| guard.into());
            return "it is a guard, so all routes of this Ingress's hosts answer 503";
        }
        policy.closed_by.get_or_insert_with(|| guard.into());
        "it is a guard, so this Ingress's routes answer 503"
    }
}

impl Deref for IngressPolicy {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.runtime
    }
}

impl DerefMut for IngressPolicy {
    fn deref_mut(&mut self) -> &mut Policy {
        Arc::make_mut(&mut self.runtime)
    }
}
