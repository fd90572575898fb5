//! Converts k8s-openapi's objects to this crate's types, with the API server's defaults and
//! validation.
//!
//! Each submodule implements [`Convert`] for some kinds, and records problems in a [`Findings`].
//! Nothing here knows whether an object came from a file or from a watch.

mod config;
mod constraints;
mod deployment;
mod devices;
mod disks;
mod endpoints;
mod features;
mod field_ref;
pub(crate) mod gateway;
mod holds;
mod ingress;
mod names;
mod node;
mod pod;
pub mod requests;
mod selector;
mod service;
mod storage;
pub mod volumes;
mod watched;
mod workload;

use k8s_openapi::{Metadata, api::core::v1 as core, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use crate::{
    Diagnostic, FieldPath, Key, Kind, Labels, NodeAffinity, Object, ObjectRef, Severity,
    SpreadConstraint, yaml::Remark,
};
pub use field_ref::FieldRef;
pub use selector::labels;
pub use watched::Watched;

/// A type of the API that can be converted to an [`Object`].
pub trait Convert: Metadata<Ty = ObjectMeta> {
    const AS: Kind;
    /// Whether an object of this kind is kept even when it has errors. For some kinds, dropping an
    /// object does more harm than misreading it: if the scheduler lost a pod, it would overfill
    /// that pod's node.
    const IS_ALWAYS_KEPT: bool = false;

    /// Converts the object, and records its problems in `findings`. A field that has an error gets
    /// a placeholder. For kinds that are always kept, the placeholder is the cautious choice: a pod
    /// with an unreadable affinity rule fits no node.
    fn to_object(self, key: Key, findings: &mut Findings) -> Object;
}

/// The result of [`convert`].
#[derive(Debug)]
pub struct Converted {
    pub reference: ObjectRef,
    /// `None` when a diagnostic is an error.
    pub object: Option<Object>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Validates and converts `resource`, which is in `default_namespace` unless it names another.
///
/// If its kind is [always kept](Convert::IS_ALWAYS_KEPT), we assume that an API server has accepted
/// the object. It then always converts, and whatever we don't understand in it is a warning.
pub fn convert<T: Convert>(resource: T, default_namespace: &str) -> Converted {
    convert_as(resource, default_namespace, T::IS_ALWAYS_KEPT)
}

/// Like [`convert`], for an object that no API server has seen. An error refuses it, whatever its
/// kind.
pub(crate) fn convert_written<T: Convert>(resource: T, default_namespace: &str) -> Converted {
    convert_as(resource, default_namespace, false)
}

fn convert_as<T: Convert>(resource: T, default_namespace: &str, is_accepted: bool) -> Converted {
    let ObjectMeta { name, namespace, .. } = resource.metadata();
    let reference = identify(T::AS, namespace.as_deref(), name.as_deref(), default_namespace);
    let key = reference.key.clone();
    let mut findings = Findings::new(reference);
    if !is_accepted {
        findings.metadata(resource.metadata());
    }
    let object = resource.to_object(key, &mut findings);
    let is_kept = is_accepted || findings.errors() == 0;
    let Findings { reference, mut diagnostics, .. } = findings;
    if is_accepted {
        diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = Severity::Warning);
    }
    Converted { reference, object: is_kept.then_some(object), diagnostics }
}

/// Converts a node affinity that is not part of a pod, such as one in the scheduler's
/// configuration. `field` is where it is written, for error messages.
pub fn parse_node_affinity(
    affinity: &core::NodeAffinity,
    field: &FieldPath,
) -> Result<NodeAffinity, Vec<Remark>> {
    fragment(|findings| Some(findings.node_affinity(affinity, FieldRef::Within(field))))
}

/// Like [`parse_node_affinity`], for a topology spread constraint.
pub fn parse_spread_constraint(
    constraint: &core::TopologySpreadConstraint,
    field: &FieldPath,
) -> Result<SpreadConstraint, Vec<Remark>> {
    let labels = Labels::default();
    fragment(|findings| findings.spread_constraint(constraint, &labels, FieldRef::Within(field)))
}

/// The annotation in which kubectl keeps a copy of the whole object. It is dropped to save memory.
const KUBECTL_COPY: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Collects the errors and warnings about one object while it is converted.
pub struct Findings {
    pub reference: ObjectRef,
    pub diagnostics: Vec<Diagnostic>,
    /// The fields that the object had, but that its type lacks. Some of them hold a pod Pending.
    pub unknown_fields: Vec<FieldPath>,
    errors: usize,
}

impl Findings {
    pub fn new(reference: ObjectRef) -> Self {
        Self { reference, diagnostics: Vec::new(), unknown_fields: Vec::new(), errors: 0 }
    }

    /// Findings for converting a part of the same object again, without repeating its problems.
    pub fn scratch(&self) -> Self {
        Self { unknown_fields: self.unknown_fields.clone(), ..Self::new(self.reference.clone()) }
    }

    /// How many errors have been recorded so far.
    pub fn errors(&self) -> usize {
        self.errors
    }

    pub fn error(&mut self, field: impl Into<FieldPath>, message: impl Into<String>) -> &mut Self {
        self.errors += 1;
        self.add(Severity::Error, field.into(), message.into())
    }

    pub fn warning(
        &mut self,
        field: impl Into<FieldPath>,
        message: impl Into<String>,
    ) -> &mut Self {
        self.add(Severity::Warning, field.into(), message.into())
    }

    /// Adds advice on how to fix it to the error or warning that was recorded last.
    pub fn help(&mut self, help: impl Into<String>) {
        if let Some(latest) = self.diagnostics.last_mut() {
            latest.help = Some(help.into());
        }
    }

    /// Validates the object's name, its namespace and the names of its annotations.
    pub fn metadata(&mut self, found: &ObjectMeta) {
        let ObjectRef { kind, key } = self.reference.clone();
        let metadata = |name| FieldPath::root("metadata").field(name);
        let name_rule = if kind == Kind::Service { names::label } else { names::subdomain };
        self.check(|| metadata("name"), &key.name, name_rule);
        if kind.is_namespaced() {
            self.check(|| metadata("namespace"), &key.namespace, names::label);
        }
        for name in found.annotations.iter().flat_map(|annotations| annotations.keys()) {
            self.check(|| FieldPath::annotation(&**name), name, names::annotation);
        }
    }

    fn check(&mut self, field: impl FnOnce() -> FieldPath, name: &str, rule: names::Rule) {
        match rule(name) {
            Ok(()) => {}
            Err(_) if name.is_empty() => _ = self.error(field(), "a name is required"),
            Err(help) => self.error(field(), format!("{name:?} is not a valid name")).help(help),
        }
    }

    fn port(&mut self, field: FieldPath, number: i32) -> u16 {
        let port = u16::try_from(number).unwrap_or(0);
        match (number, port) {
            (0, _) => _ = self.error(field, "a port number from 1 to 65535 is required"),
            (_, 0) => _ = self.error(field, format!("port {number} is not from 1 to 65535")),
            _ => {}
        }
        port
    }

    /// Returns the value that `word` names among `choices`. The first choice is the default, which
    /// is used when the field is empty or has an error.
    fn choose<T: Copy, const N: usize>(
        &mut self,
        field: impl Into<FieldPath>,
        word: Option<&str>,
        choices: [(&str, T); N],
    ) -> T {
        let (_, default) = choices[0];
        let Some(word) = word.filter(|word| !word.is_empty()) else { return default };
        let position = self.one_of(field, word, &choices.map(|(name, _)| name));
        position.map_or(default, |position| choices[position].1)
    }

    /// Returns the index of `word` in `words`, or records an error that lists them.
    fn one_of(&mut self, field: impl Into<FieldPath>, word: &str, words: &[&str]) -> Option<usize> {
        let position = words.iter().position(|each| *each == word);
        if position.is_none() {
            self.error(field, format!("{word:?} is not one of {}", words.join(", ")));
            if let Some(name) = crate::nearest(word, words.iter().copied()) {
                self.help(format!("did you mean `{name}`?"));
            }
        }
        position
    }

    fn add(&mut self, severity: Severity, field: FieldPath, message: String) -> &mut Self {
        self.diagnostics.push(Diagnostic::new(severity, self.reference.clone(), field, message));
        self
    }
}

/// Builds an object's reference. A cluster-wide kind gets no namespace, and any other gets
/// `default_namespace` unless it names one.
pub fn identify(
    kind: Kind,
    namespace: Option<&str>,
    name: Option<&str>,
    default_namespace: &str,
) -> ObjectRef {
    let namespace = match namespace {
        _ if !kind.is_namespaced() => "",
        None | Some("") => default_namespace,
        Some(namespace) => namespace,
    };
    ObjectRef::new(kind, Key::new(crate::intern::name(namespace), name.unwrap_or_default()))
}

/// Checks a namespace that a user typed.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    names::label(text).map(|()| text.to_owned())
}

/// Checks a label's key, or a name of the same form.
pub fn check_label_key(text: &str) -> Result<(), &'static str> {
    names::label_key(text)
}

/// Converts a part of a pod's spec that stands outside any pod. Even a warning makes it fail.
fn fragment<T>(convert: impl FnOnce(&mut Findings) -> Option<T>) -> Result<T, Vec<Remark>> {
    let mut findings = Findings::new(identify(Kind::Pod, None, None, ""));
    let value = convert(&mut findings).filter(|_| findings.diagnostics.is_empty());
    let remark = |Diagnostic { field, message, help, .. }| Remark { field, message, help };
    value.ok_or_else(|| findings.diagnostics.into_iter().map(remark).collect())
}

/// Converts each item of an optional list. `convert` also gets the item's path, such as `rules[2]`.
fn each<T, U>(
    items: impl Into<Option<Vec<T>>>,
    field: &FieldPath,
    mut convert: impl FnMut(T, FieldPath) -> U,
) -> Box<[U]> {
    let items = items.into().into_iter().flatten().enumerate();
    items.map(|(index, item)| convert(item, field.clone().index(index))).collect()
}

fn child(field: &FieldPath, name: &str) -> FieldPath {
    field.clone().field(name)
}
