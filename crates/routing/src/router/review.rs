//! What would be wrong if an Ingress were stored, without storing it.

use std::sync::Arc;

use lodesman_objects::{Diagnostic, Ingress, Kind, Object, ObjectRef, PathType, Severity};

use super::{
    Router,
    backends::Backends,
    class,
    findings::Step,
    ingress::{Compiled, Compiler, Place},
};
use crate::{annotations::absence, report::Report};

impl Router {
    /// The cost depends on the Ingress and on those that share its hosts, not on the cluster.
    pub fn review(&self, ingress: &Arc<Ingress>) -> Vec<Diagnostic> {
        let Some((compiled, mut report)) = self.compile_aside(ingress) else { return Vec::new() };
        if self.table.settings.strict_validate_path_type {
            check_path_types(ingress, &mut report);
        }
        self.refuse_new_claims(&compiled, &mut report);
        let mut diagnostics = report.diagnostics;
        self.excuse_what_is_yet_to_come(&compiled, &mut diagnostics);
        for name in compiled.hosts.iter().map(|claim| &claim.name) {
            let others = self.by_host.get(name).filter(|key| **key != ingress.key);
            let ingresses: Vec<_> =
                others.filter_map(|key| self.served.get(key)).chain([&compiled]).collect();
            let mut merger = self.merger(name);
            merger.merge(&ingresses, self.unclaimed.as_ref().filter(|_| name.is_empty()));
            // Taking a younger Ingress's path shows as a new error on that one.
            let step = Step::Host(name.clone());
            diagnostics.extend(merger.diagnostics.into_iter().filter(|found| {
                found.object.key == ingress.key
                    || found.severity == Severity::Error && !self.findings.has(&step, found)
            }));
        }
        diagnostics.sort_unstable();
        diagnostics.dedup();
        diagnostics
    }

    /// The Secrets and ConfigMaps that would be read if the object were stored.
    pub fn needs_of(&self, object: &Object) -> Vec<ObjectRef> {
        let needs = match object {
            Object::Ingress(ingress) => self.compile_aside(ingress).map(|(it, _)| it.needs),
            Object::ConfigMap(map) => self.needs_of_settings(map),
            _ => None,
        };
        needs.into_iter().flatten().filter(|object| object.kind != Kind::Service).collect()
    }

    /// `kubectl apply` may bring an Ingress before its Secret, and an operator always does. Its
    /// routes stay closed meanwhile, so only an edit that would close open ones is refused.
    fn excuse_what_is_yet_to_come(&self, compiled: &Compiled, diagnostics: &mut [Diagnostic]) {
        let stored = self.served.get(&compiled.object.key);
        let is_harmless = |need: &&ObjectRef| stored.is_none_or(|it| it.needs.contains(need));
        for awaited in compiled.needs.iter().filter(is_harmless).map(absence) {
            let excused = diagnostics.iter_mut().filter(|found| found.message == awaited);
            excused.for_each(|found| found.severity = Severity::Warning);
        }
    }

    fn compile_aside(&self, ingress: &Arc<Ingress>) -> Option<(Compiled, Report)> {
        class::check(ingress, &self.store, &self.options).ok()?;
        let secrets = ingress.tls.iter().filter_map(|entry| entry.secret.clone());
        let mut compiler = Compiler {
            options: &self.options,
            settings: &self.table.settings,
            store: &self.store,
            backends: &mut Backends::new(self.table.address_guard, &self.options.cluster_domain),
            certificates: &mut self
                .certificates
                .excerpt(secrets.map(|name| ingress.key.sibling(name))),
            report: Report::new(Kind::Ingress, &ingress.key),
            needs: Vec::new(),
        };
        Some((compiler.compile(ingress, None), compiler.report))
    }
}

/// ingress-nginx serves such paths, and only its webhook refuses them.
fn check_path_types(ingress: &Ingress, report: &mut Report) {
    for (rule_index, rule) in ingress.rules.iter().enumerate() {
        for (path_index, path) in rule.paths.iter().enumerate() {
            let unfit =
                path.path.chars().find(|c| !c.is_ascii_alphanumeric() && !"._-/".contains(*c));
            if let Some(unfit) =
                unfit.filter(|_| path.path_type != PathType::ImplementationSpecific)
            {
                let message = format!("a path of type {:?} cannot hold {unfit:?}", path.path_type);
                report.error(Place(rule_index, path_index).field().field("path"), message).help =
                    Some(
                        "use ImplementationSpecific, or turn `strict-validate-path-type` off"
                            .into(),
                    );
            }
        }
    }
}
