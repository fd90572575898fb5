//! Looks up the objects that annotations and keys name, and reports on them.

use std::sync::Arc;

use lodesman_objects::{ConfigMap, Diagnostic, FieldPath, Key, Kind, ObjectRef, Secret};

use super::Closes;
use crate::{
    Policy, Settings,
    report::{AS_IN_INGRESS_NGINX, Report},
    router::Store,
};

pub(crate) struct Resolver<'a> {
    /// The Ingress, or the controller's ConfigMap.
    pub owner: &'a Key,
    /// The annotations' prefix; `None` for the ConfigMap, which may name any namespace.
    pub prefix: Option<&'a str>,
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub report: &'a mut Report,
    /// The objects whose changes call for resolving again.
    pub needs: &'a mut Vec<ObjectRef>,
}

impl Resolver<'_> {
    /// `reference` is `NAME` or `NAMESPACE/NAME`.
    pub fn config_map(&mut self, reference: &str) -> Result<Arc<ConfigMap>, String> {
        let key = self.need(Kind::ConfigMap, reference)?;
        let found = self.store.config_maps.get(&key).cloned();
        found.ok_or_else(|| absence(&ObjectRef::new(Kind::ConfigMap, key)))
    }

    pub fn secret(&mut self, reference: &str) -> Result<Arc<Secret>, String> {
        let key = self.need(Kind::Secret, reference)?;
        let found = self.store.secrets.get(&key).cloned();
        found.ok_or_else(|| absence(&ObjectRef::new(Kind::Secret, key)))
    }

    pub fn warn(&mut self, name: &str, message: impl Into<String>) -> &mut Diagnostic {
        let field = self.field(name);
        self.report.warn(field, message)
    }

    /// Warns of an annotation that does nothing, here as in ingress-nginx.
    pub fn warn_moot(&mut self, name: &str, message: impl Into<String>) {
        self.warn(name, message).help = Some(AS_IN_INGRESS_NGINX.into());
    }

    /// Reports why the guard `name` cannot be honoured, and closes what it covers.
    pub fn close(
        &mut self,
        policy: &mut Policy,
        covers: Closes,
        name: &str,
        cause: impl Into<String>,
    ) -> &mut Diagnostic {
        let field = self.field(name);
        let error = self.report.error(field, cause);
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

pub(crate) fn absence(object: &ObjectRef) -> String {
    format!("there is no {object}")
}
