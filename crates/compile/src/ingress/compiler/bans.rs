//! Refuses Ingresses that the operator has forbidden, with `--disable-catch-all` or with
//! `annotation-value-word-blocklist`.

use lodesman_objects::{FieldPath, Ingress};

use super::Compiler;
use crate::ingress::policy::{Closes, IngressPolicy};

impl Compiler<'_> {
    /// Reports why the Ingress is forbidden, if it is, and returns a policy to replace its own.
    ///
    /// Nothing that it asks for is honoured. A guarded one keeps its paths and answers 503, as a
    /// neighbour without the guard would otherwise get their requests. Any other has no routes.
    pub(super) fn ban(
        &mut self,
        ingress: &Ingress,
        asked: &IngressPolicy,
    ) -> Option<IngressPolicy> {
        let (field, rule, message) = self.offence(ingress)?;
        let mut policy = self.settings.policy.clone();
        policy.closed_by = None;
        policy.use_regex = asked.use_regex || asked.redirects.rewrite.is_some();
        let guards_host = asked.host_closed_by.is_some()
            || asked.client_certificates.auth.is_some()
            || asked.blocks.server.as_ref().is_some_and(|block| block.is_guard());
        let is_guarded = !asked.canary.enabled && (guards_host || asked.keeps_some_out());
        let mut effect = "the Ingress is not served";
        if is_guarded {
            policy.close(Closes::Route, rule);
            effect = "the Ingress has guards, so its routes answer 503";
        }
        if is_guarded && guards_host {
            policy.close(Closes::Host, rule);
            effect = "the Ingress guards its hosts, so all their routes answer 503";
        }
        self.report.error(field, message).help = Some(effect.into());
        Some(policy)
    }

    /// The field at fault, the rule that forbids it, and a message.
    fn offence(&self, ingress: &Ingress) -> Option<(FieldPath, &'static str, String)> {
        if self.options.disable_catch_all && ingress.default_backend.is_some() {
            let (field, rule) = (FieldPath::root("spec"), "--disable-catch-all");
            let message = format!("{rule} forbids an Ingress with a default backend");
            return Some((field.field("defaultBackend"), rule, message));
        }
        ingress.annotations.iter().find_map(|(name, value)| {
            let word = self.settings.blocked_words.iter().find(|word| value.contains(*word))?;
            // Only annotations under the prefix count. `lodesman/release` holds JSON, and the usual
            // block lists forbid braces and quotes.
            name.strip_prefix(&self.options.annotations_prefix)?.strip_prefix('/')?;
            let rule = "annotation-value-word-blocklist";
            Some((FieldPath::annotation(name.clone()), rule, format!("`{rule}` forbids {word:?}")))
        })
    }
}
