//! The result of reading the controller's ConfigMap.

pub(crate) mod servers;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use lodesman_http::HeaderName;
use lodesman_objects::{ConfigMap, Name};
use lodesman_route::{Policy, Settings, policy::external_auth::ExternalAuth};

use self::servers::SnippetServer;
use super::{
    policy::{
        IngressPolicy,
        block::{Block, Setting},
        options::AuthOptions,
    },
    risk::Risk,
};

/// The [`Settings`] that the route table gets, together with the values that only the compiler
/// needs. It dereferences to the former.
#[derive(Clone, Debug, Default)]
pub struct IngressSettings {
    pub(crate) runtime: Arc<Settings>,
    /// The policy that each Ingress starts from, before its annotations are read.
    pub(crate) policy: IngressPolicy,
    pub(crate) auth: GlobalAuth,
    pub(crate) snippets: GlobalSnippets,
    pub(crate) header_options: HeaderOptions,
    pub(crate) risk_level: Risk,
    pub(crate) allowed_response_headers: Vec<HeaderName>,
    pub(crate) strict_validate_path_type: bool,
    pub(crate) allow_cross_namespace_resources: bool,
    /// The hosts that any namespace may add to.
    pub(crate) shared_hosts: Vec<String>,
    pub(crate) blocked_words: Vec<String>,
    pub(crate) keeps_backend_tls_to_ingress: bool,
    /// `--enable-ssl-passthrough`.
    pub(crate) allows_passthrough: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GlobalAuth {
    pub global: ExternalAuth,
    pub options: AuthOptions,
    /// The starts of the paths that need no authentication.
    pub open_paths: Vec<Name>,
}

/// The keys from which the headers of every route are built.
#[derive(Clone, Debug, Default)]
pub(crate) struct HeaderOptions {
    pub has_hsts: bool,
    pub max_age: u32,
    pub includes_subdomains: bool,
    pub preloads: bool,
    pub adds_original_uri: bool,
    /// The ConfigMap with headers for every response.
    pub to_clients: Option<Name>,
    /// The ConfigMap with headers for every backend.
    pub to_backends: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GlobalSnippets {
    pub are_allowed: bool,
    pub location: Option<Arc<Block>>,
    pub server: Option<Arc<Block>>,
    /// What every host inherits from the `http-snippet`, if anything.
    pub http: Option<Arc<Policy>>,
    /// Its rules for all responses, until they have joined those of the other keys.
    pub http_response: Option<Arc<Block>>,
    /// Its settings, which the merger passes to the routes that have none of their own.
    pub http_settings: Arc<[Setting]>,
    /// Its `server` blocks.
    pub servers: Arc<[SnippetServer]>,
}

impl GlobalAuth {
    /// Unlike other keys, an empty `no-auth-locations` is not the default: it opens no path.
    pub(super) fn finish(&mut self, map: &ConfigMap) {
        if map.data.get("no-auth-locations").is_some_and(|paths| paths.trim().is_empty()) {
            self.open_paths.clear();
        }
    }

    /// The policy for a rule with this path: `policy` itself, or a copy without authentication if
    /// the path is in `no-auth-locations`.
    pub fn policy_for(&self, path: &str, policy: &IngressPolicy) -> Arc<Policy> {
        let mut policy = policy.runtime.clone();
        if policy.authenticates() && self.open_paths.iter().any(|open| path.starts_with(&**open)) {
            let open = Arc::make_mut(&mut policy);
            // `auth-response-headers` stays, as the backend believes them on this path too.
            open.external_auth.url = None;
            open.basic_auth.users = None;
            // The guards must differ from the other routes', so that `/admin/../open` is seen as
            // ambiguous.
            open.add_guard("no-auth-locations");
        }
        policy
    }
}

impl Deref for IngressSettings {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.runtime
    }
}

impl DerefMut for IngressSettings {
    fn deref_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.runtime)
    }
}
