//! Works out what would change for each Ingress if it moved over from ingress-nginx.
//!
//! Only `lodesman check` runs this. Each submodule looks for one kind of difference, and gives a
//! request that shows it.

mod affinity;
mod defaults;
pub(crate) mod example;
mod faults;
mod http_snippet;
mod neighbours;
mod paths;
mod settings;
mod sharing;
mod validation;
mod values;
mod verification;

use lodesman_objects::{Diagnostic, FieldPath, Key, Kind, ObjectRef, Severity};
use lodesman_route::Route;
use serde::Serialize;

use self::{example::Example, sharing::Sharing};
use super::{
    annotations::Standing,
    catalog::flags::GivenFlag,
    compiler::{Compiled, Place},
    declaration::declared_name,
    snapshot::{IngressHost, Snapshot},
    value::is_true,
};

const NO_ERROR_PAGES: &str =
    "no Service makes error pages, so these statuses are kept, where ingress-nginx answers 404";

/// How an Ingress fares here, compared with ingress-nginx. The worst sorts last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compatibility {
    Same,
    /// The Ingress is served, but some request is treated differently.
    Differs,
    /// Some route of the Ingress is closed or not served, until the Ingress is changed.
    Blocked,
}

/// What would change for one Ingress.
pub struct Audit {
    pub ingress: Key,
    /// Empty if nothing changes. Those that block the Ingress come first.
    pub differences: Vec<Difference>,
    /// One entry for each of its annotations that has one of our prefixes.
    pub annotations: Vec<Standing>,
}

/// One thing that would change, with a request that shows it.
#[derive(Clone)]
pub struct Difference {
    pub compatibility: Compatibility,
    /// It points at the cause, which may also be in another Ingress or in the ConfigMap.
    pub diagnostic: Diagnostic,
    pub request: Example,
}

struct Auditor<'a> {
    snapshot: &'a Snapshot<'a>,
    ingress: &'a Compiled,
    /// All diagnostics that are in force, sorted.
    diagnostics: &'a [Diagnostic],
    /// A request that the Ingress serves.
    example: Example,
    differences: Vec<Difference>,
}

impl Snapshot<'_> {
    /// Audits each Ingress that is served, in the order of their names. `diagnostics` must be
    /// sorted.
    pub fn audit(&self, diagnostics: &[Diagnostic], flags: &[GivenFlag]) -> Vec<Audit> {
        let (sharing, keys) = (Sharing::of(self), self.key_differences(diagnostics));
        let validates = (flags.iter())
            .all(|flag| flag.name != "enable-annotation-validation" || is_true(&flag.value));
        let audit = |ingress: &Compiled| {
            let (example, differences) = (Example::for_ingress(self, ingress), Vec::new());
            let mut auditor =
                Auditor { snapshot: self, ingress, diagnostics, example, differences };
            auditor.faults_of_others();
            auditor.own_faults();
            auditor.verification();
            auditor.values(validates);
            auditor.settings(&keys, flags);
            auditor.paths();
            auditor.sharing(&sharing);
            auditor.affinity_beside_canaries();
            auditor.safer_defaults();
            auditor.finish()
        };
        let mut audits: Vec<_> = self.served.values().map(audit).collect();
        audits.sort_unstable_by(|left, right| left.ingress.cmp(&right.ingress));
        self.pass_on_to_neighbours(&mut audits);
        audits
    }
}

impl<'a> Auditor<'a> {
    fn finish(mut self) -> Audit {
        self.differences.sort_by_key(|difference| std::cmp::Reverse(difference.compatibility));
        let annotations = self.annotations().map(|(name, ..)| Standing::of(name)).collect();
        Audit {
            ingress: self.ingress.object.key.clone(),
            differences: self.differences,
            annotations,
        }
    }

    fn add(&mut self, compatibility: Compatibility, diagnostic: &Diagnostic, request: Example) {
        if !self.differences.iter().any(|difference| difference.diagnostic == *diagnostic) {
            self.differences.push(Difference {
                compatibility,
                diagnostic: diagnostic.clone(),
                request,
            });
        }
    }

    fn differs(&mut self, field: FieldPath, message: impl Into<String>, request: Example) {
        let object = ObjectRef::new(Kind::Ingress, self.ingress.object.key.clone());
        self.add(
            Compatibility::Differs,
            &Diagnostic::new(Severity::Note, object, field, message),
            request,
        );
    }

    fn diagnostics_of(&self, kind: Kind, key: &Key) -> &'a [Diagnostic] {
        let object = ObjectRef::new(kind, key.clone());
        let rest = &self.diagnostics[self.diagnostics.partition_point(|it| it.object < object)..];
        &rest[..rest.partition_point(|it| it.object == object)]
    }

    /// The name without its prefix, the field and the value of each of our annotations that is not
    /// empty.
    fn annotations(&self) -> impl Iterator<Item = (&'a str, FieldPath, &'a str)> + use<'a> {
        let prefix = &self.snapshot.options.annotations_prefix;
        self.ingress.object.annotations.iter().filter_map(|(full_name, value)| {
            let name = declared_name(full_name, prefix).filter(|_| !value.trim().is_empty())?;
            Some((name, FieldPath::annotation(full_name.clone()), value.trim()))
        })
    }

    /// The routes that the Ingress claims, each with its host.
    fn routes(&self) -> impl Iterator<Item = (IngressHost<'a>, &'a Route, Place)> + use<'a> {
        let snapshot = self.snapshot;
        let hosts = self.ingress.hosts.iter();
        let hosts = hosts.filter_map(|claim| Some((snapshot.host(&claim.name)?, claim)));
        hosts.flat_map(|(host, claim)| {
            claim.routes.iter().map(move |(route, place)| (host, &**route, *place))
        })
    }
}
