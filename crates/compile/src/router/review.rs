//! Finds what would be wrong with an Ingress if it were stored. The admission webhook uses this.

use std::sync::Arc;

use lodesman_objects::{Diagnostic, Ingress, Kind, Object, ObjectRef, PathType, Reason, Severity};

use super::Router;
use crate::{
    ingress::{
        class,
        compiler::{Compiled, Compiler, Place},
    },
    shared::{backends::Backends, findings::Stage, report::Reporter},
};

impl Router {
    /// The diagnostics that storing the Ingress would cause. The work depends on the Ingress and on
    /// those that share its hosts, not on the size of the cluster.
    pub fn review(&self, ingress: &Arc<Ingress>) -> Vec<Diagnostic> {
        let Some((compiled, mut report)) = self.compile_aside(ingress) else { return Vec::new() };
        if self.settings.strict_validate_path_type {
            check_path_types(ingress, &mut report);
        }
        self.snapshot().refuse_new_claims(&compiled, &mut report);
        self.refuse_claims_on_routes(&compiled, &mut report);
        let mut diagnostics = report.diagnostics;
        self.excuse_what_is_yet_to_come(&compiled, &mut diagnostics);
        for name in compiled.hosts.iter().map(|claim| &claim.name) {
            let others = self.by_host.get(name).filter(|key| **key != ingress.key);
            let ingresses: Vec<_> =
                others.filter_map(|key| self.served.get(key)).chain([&compiled]).collect();
            let mut merger = self.merger(name);
            merger.merge(&ingresses, self.unclaimed.as_ref().filter(|_| name.is_empty()));
            // If this Ingress takes a younger one's path, the new error is on that other Ingress.
            let stage = Stage::Host(name.clone());
            diagnostics.extend(merger.diagnostics.into_iter().filter(|found| {
                found.object.key == ingress.key
                    || found.severity == Severity::Error && !self.findings.has(&stage, found)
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
            Object::Gateway(object) => {
                let guard = self.table.address_guard;
                Some(self.gateways.needs_of(object, &self.store, &self.options, guard))
            }
            _ => None,
        };
        needs.into_iter().flatten().filter(|object| object.kind != Kind::Service).collect()
    }

    /// Turns errors about a missing Secret or ConfigMap into warnings, since an Ingress often
    /// arrives before them. Its routes stay closed meanwhile. The error stays if an edit to a
    /// stored Ingress names the missing object anew, because that would close routes that are open.
    fn excuse_what_is_yet_to_come(&self, compiled: &Compiled, diagnostics: &mut [Diagnostic]) {
        let stored = self.served.get(&compiled.object.key);
        let is_harmless = |need: &&ObjectRef| stored.is_none_or(|it| it.needs.contains(need));
        for awaited in compiled.needs.iter().filter(is_harmless) {
            let reason = Reason::Missing(Box::new(awaited.clone()));
            let excused = diagnostics.iter_mut().filter(|found| found.reason == reason);
            excused.for_each(|found| found.severity = Severity::Warning);
        }
    }

    fn compile_aside(&self, ingress: &Arc<Ingress>) -> Option<(Compiled, Reporter)> {
        class::check(ingress, &self.store, &self.options).ok()?;
        let secrets = ingress.tls.iter().filter_map(|entry| entry.secret.clone());
        let mut compiler = Compiler {
            options: &self.options,
            settings: &self.settings,
            store: &self.store,
            backends: &mut Backends::new(self.table.address_guard, &self.options.cluster_domain),
            certificates: &mut self
                .certificates
                .excerpt(secrets.map(|name| ingress.key.sibling(name))),
            report: Reporter::new(Kind::Ingress, &ingress.key),
            needs: Vec::new(),
        };
        Some((compiler.compile(ingress, None), compiler.report))
    }
}

/// ingress-nginx serves such paths, and only its webhook refuses them.
fn check_path_types(ingress: &Ingress, report: &mut Reporter) {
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
