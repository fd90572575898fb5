//! API objects to domain types, with the API server's defaults and validation.
//!
//! Nothing here knows whether an object came from a file or from a watch.

mod config;
mod endpoints;
mod ingress;
mod names;
mod service;

use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use crate::{Diagnostic, FieldPath, Key, Kind, Object, ObjectRef, Severity};

/// An API type that has a domain type.
pub trait Convert: Metadata<Ty = ObjectMeta> {
    const AS: Kind;

    /// Once an error is among the findings the result is discarded, so it may hold placeholders.
    fn to_object(self, key: Key, findings: &mut Findings) -> Object;
}

#[derive(Debug)]
pub struct Converted {
    pub reference: ObjectRef,
    /// `None` when a diagnostic is an error.
    pub object: Option<Object>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Validates `resource`, which is in `default_namespace` unless it names another.
pub fn convert<T: Convert>(resource: T, default_namespace: &str) -> Converted {
    let ObjectMeta { name, namespace, annotations, .. } = resource.metadata();
    let reference = identify(T::AS, namespace.as_deref(), name.as_deref(), default_namespace);
    let key = reference.key.clone();
    let mut findings = Findings { reference, diagnostics: Vec::new() };

    let metadata = |name| FieldPath::root("metadata").field(name);
    let name_rule = if T::AS == Kind::Service { names::label } else { names::subdomain };
    findings.check(|| metadata("name"), &key.name, name_rule);
    if T::AS.is_namespaced() {
        findings.check(|| metadata("namespace"), &key.namespace, names::label);
    }
    for name in annotations.iter().flat_map(|annotations| annotations.keys()) {
        findings.check(|| FieldPath::annotation(&**name), name, names::annotation);
    }

    let object = resource.to_object(key, &mut findings);
    let Findings { reference, diagnostics } = findings;
    let is_valid = diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error);
    Converted { reference, object: is_valid.then_some(object), diagnostics }
}

/// Collects what is wrong with one object.
pub struct Findings {
    reference: ObjectRef,
    diagnostics: Vec<Diagnostic>,
}

impl Findings {
    fn error(&mut self, field: FieldPath, message: impl Into<String>) -> &mut Self {
        self.add(Severity::Error, field, message.into())
    }

    fn warning(&mut self, field: FieldPath, message: impl Into<String>) -> &mut Self {
        self.add(Severity::Warning, field, message.into())
    }

    /// Adds advice to the latest finding.
    fn help(&mut self, help: impl Into<String>) {
        if let Some(latest) = self.diagnostics.last_mut() {
            latest.help = Some(help.into());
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

    /// The value that `word` names among `choices`. No word means the first.
    fn choose<T: Copy, const N: usize>(
        &mut self,
        field: FieldPath,
        word: Option<&str>,
        choices: [(&str, T); N],
    ) -> T {
        let (_, default) = choices[0];
        let Some(word) = word.filter(|word| !word.is_empty()) else { return default };
        if let Some((_, value)) = choices.iter().find(|(name, _)| *name == word) {
            return *value;
        }
        let names = choices.map(|(name, _)| name);
        self.error(field, format!("{word:?} is not one of {}", names.join(", ")));
        if let Some(name) = crate::nearest(word, names) {
            self.help(format!("did you mean `{name}`?"));
        }
        default
    }

    fn add(&mut self, severity: Severity, field: FieldPath, message: String) -> &mut Self {
        self.diagnostics.push(Diagnostic::new(severity, self.reference.clone(), field, message));
        self
    }
}

pub(crate) fn identify(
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
    ObjectRef::new(kind, Key::new(namespace, name.unwrap_or_default()))
}

/// Checks a namespace that a user typed.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    names::label(text).map(|()| text.to_owned())
}

/// Converts each item of an optional list, giving it its own field.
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
