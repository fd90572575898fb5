//! Looks up the Secrets and ConfigMaps that annotations and keys name, and reports what is wrong.

use std::sync::Arc;

use lodesman_objects::{ConfigMap, Diagnostic, FieldPath, Key, Kind, ObjectRef, Reason, Secret};

use super::{
    policy::{Closes, IngressPolicy},
    settings::IngressSettings,
};
use crate::shared::{
    report::{DiagnosticExt, Reporter},
    store::Store,
};

/// What a feature's `resolve` function gets, to look up objects and to report on them.
pub(crate) struct Resolver<'a> {
    /// The Ingress, or the controller's ConfigMap.
    pub owner: &'a Key,
    /// The annotations' prefix; `None` for the ConfigMap, which may name any namespace.
    pub prefix: Option<&'a str>,
    pub settings: &'a IngressSettings,
    pub store: &'a Store,
    pub report: &'a mut Reporter,
    /// Gains each object that is looked up, so that a change to it compiles the owner again.
    pub needs: &'a mut Vec<ObjectRef>,
}

impl Resolver<'_> {
    /// `reference` is `NAME` or `NAMESPACE/NAME`.
    pub fn config_map(&mut self, reference: &str) -> Result<Arc<ConfigMap>, Unusable> {
        let key = self.need(Kind::ConfigMap, reference)?;
        let found = self.store.config_maps.get(&key).cloned();
        found.ok_or_else(|| Unusable::missing(ObjectRef::new(Kind::ConfigMap, key)))
    }

    pub fn secret(&mut self, reference: &str) -> Result<Arc<Secret>, Unusable> {
        let key = self.need(Kind::Secret, reference)?;
        let found = self.store.secrets.get(&key).cloned();
        found.ok_or_else(|| Unusable::missing(ObjectRef::new(Kind::Secret, key)))
    }

    pub fn warn(&mut self, name: &str, cause: impl Into<Unusable>) -> &mut Diagnostic {
        let (field, Unusable { message, reason }) = (self.field(name), cause.into());
        let warning = self.report.warn(field, message);
        warning.reason = reason;
        warning
    }

    /// Warns of an annotation that does nothing, here as in ingress-nginx.
    pub fn warn_moot(&mut self, name: &str, message: &str) {
        self.warn(name, message).ignored_upstream_too();
    }

    /// Reports why the guard `name` cannot be honoured, and closes what it covers.
    pub fn close(
        &mut self,
        policy: &mut IngressPolicy,
        covers: Closes,
        name: &str,
        cause: impl Into<Unusable>,
    ) -> &mut Diagnostic {
        let (field, Unusable { message, reason }) = (self.field(name), cause.into());
        let error = self.report.error(field, message);
        error.reason = reason;
        error.help = Some(match self.prefix {
            Some(_) => policy.close(covers, name).into(),
            None => {
                policy.close(Closes::Route, name);
                "it is a guard, so every route answers 503".into()
            }
        });
        error
    }

    fn need(&mut self, kind: Kind, reference: &str) -> Result<Key, String> {
        let key = match reference.contains('/') {
            true => reference.parse()?,
            false => self.owner.sibling(reference),
        };
        let may_cross = self.prefix.is_none() || self.settings.allow_cross_namespace_resources;
        if key.namespace != self.owner.namespace && !may_cross {
            return Err(format!(
                "{key} is in another namespace, and `allow-cross-namespace-resources` is off"
            ));
        }
        self.needs.push(ObjectRef::new(kind, key.clone()));
        Ok(key)
    }

    fn field(&self, name: &str) -> FieldPath {
        match self.prefix {
            Some(_) if name.contains('/') => FieldPath::annotation(name.to_owned()),
            Some(prefix) => FieldPath::annotation(format!("{prefix}/{name}")),
            None => FieldPath::root("data").field(name),
        }
    }
}

/// Why a value, or an object that it names, cannot be used.
#[derive(Debug)]
pub(crate) struct Unusable {
    message: String,
    reason: Reason,
}

impl Unusable {
    fn missing(object: ObjectRef) -> Self {
        Self { message: format!("there is no {object}"), reason: Reason::Missing(Box::new(object)) }
    }
}

impl From<String> for Unusable {
    fn from(message: String) -> Self {
        Self { message, reason: Reason::Other }
    }
}

impl From<&str> for Unusable {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}
