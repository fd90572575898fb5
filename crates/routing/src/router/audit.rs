//! What moving each Ingress over from ingress-nginx would change. Only `check` pays for this.

mod defaults;
mod example;
mod faults;
mod paths;
mod sharing;
mod values;
mod verification;

use lodesman_objects::{Diagnostic, FieldPath, Key, Kind, ObjectRef, Severity};
use serde::Serialize;

pub use self::example::Example;
use self::sharing::Sharing;
use super::{
    Router,
    ingress::{Compiled, Place},
};
use crate::{
    Route,
    annotations::{Standing, declared_name},
    table::Host,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Same,
    /// It is served, but some request fares otherwise.
    Differs,
    /// Some route of it is closed or not served, until it is changed.
    Blocked,
}

pub struct Audit {
    pub ingress: Key,
    /// None if it stays the same; those that block it first.
    pub reasons: Vec<Reason>,
    /// Of each of its annotations under our prefixes.
    pub annotations: Vec<Standing>,
}

pub struct Reason {
    pub verdict: Verdict,
    /// On the Ingress, or on the neighbour or ConfigMap that is the cause.
    pub diagnostic: Diagnostic,
    pub request: Example,
}

struct Auditor<'a> {
    router: &'a Router,
    ingress: &'a Compiled,
    /// All that are in force, sorted.
    diagnostics: &'a [Diagnostic],
    /// A request that the Ingress serves.
    example: Example,
    reasons: Vec<Reason>,
}

impl Router {
    /// One for each Ingress that is served, by name.
    pub fn audit(&self) -> Vec<Audit> {
        let (diagnostics, sharing) = (self.diagnostics(), Sharing::of(self));
        let audit = |ingress: &Compiled| {
            let (example, reasons) = (Example::for_ingress(self, ingress), Vec::new());
            let mut auditor =
                Auditor { router: self, ingress, diagnostics: &diagnostics, example, reasons };
            auditor.faults_of_others();
            auditor.own_faults();
            auditor.verification();
            auditor.values();
            auditor.settings();
            auditor.paths();
            auditor.sharing(&sharing);
            auditor.safer_defaults();
            auditor.finish()
        };
        let mut audits: Vec<_> = self.served.values().map(audit).collect();
        audits.sort_unstable_by(|left, right| left.ingress.cmp(&right.ingress));
        audits
    }
}

impl<'a> Auditor<'a> {
    fn finish(mut self) -> Audit {
        self.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.verdict));
        let annotations = self.annotations().map(|(name, ..)| Standing::of(name)).collect();
        Audit { ingress: self.ingress.object.key.clone(), reasons: self.reasons, annotations }
    }

    fn add(&mut self, verdict: Verdict, diagnostic: &Diagnostic, request: Example) {
        if !self.reasons.iter().any(|reason| reason.diagnostic == *diagnostic) {
            self.reasons.push(Reason { verdict, diagnostic: diagnostic.clone(), request });
        }
    }

    fn differs(&mut self, field: FieldPath, message: impl Into<String>, request: Example) {
        let object = ObjectRef::new(Kind::Ingress, self.ingress.object.key.clone());
        self.add(
            Verdict::Differs,
            &Diagnostic::new(Severity::Note, object, field, message),
            request,
        );
    }

    fn diagnostics_of(&self, kind: Kind, key: &Key) -> &'a [Diagnostic] {
        let object = ObjectRef::new(kind, key.clone());
        let rest = &self.diagnostics[self.diagnostics.partition_point(|it| it.object < object)..];
        &rest[..rest.partition_point(|it| it.object == object)]
    }

    /// The short name, the field and the value of each annotation that is for us and not empty.
    fn annotations(&self) -> impl Iterator<Item = (&'a str, FieldPath, &'a str)> + use<'a> {
        let prefix = &self.router.options.annotations_prefix;
        self.ingress.object.annotations.iter().filter_map(|(full_name, value)| {
            let name = declared_name(full_name, prefix).filter(|_| !value.trim().is_empty())?;
            Some((name, FieldPath::annotation(full_name.clone()), value.trim()))
        })
    }

    /// The routes that the Ingress claims, each with its host.
    fn routes(&self) -> impl Iterator<Item = (&'a Host, &'a Route, Place)> + use<'a> {
        let router = self.router;
        let hosts = self.ingress.hosts.iter();
        let hosts =
            hosts.filter_map(|claim| Some((&**router.table.named_host(&claim.name)?, claim)));
        hosts.flat_map(|(host, claim)| {
            claim.routes.iter().map(move |(route, place)| (host, &**route, *place))
        })
    }
}
