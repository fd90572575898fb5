//! One file's bytes to objects, and a diagnostic back to its place in that file.

mod kinds;
mod secret;
#[cfg(test)]
mod tests;
mod v1beta1;

use std::{ops::Range, sync::Arc};

use serde::de::DeserializeOwned;

use crate::{
    Diagnostic, FieldPath, Kind, Name, Object, ObjectRef, Report, Severity,
    convert::Findings,
    yaml::{Decoded, Node, NodeId, Remark, SyntaxError, Tree, decode},
};
use kinds::Recognition;

/// Which objects to read, and how to complete them.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// For objects that name no namespace.
    pub namespace: Name,
    /// Objects of other kinds are passed over.
    pub kinds: Vec<Kind>,
}

/// What one file holds.
#[derive(Default)]
pub struct Manifest {
    pub entries: Vec<Entry>,
    pub reports: Vec<Report>,
    /// How many documents have a kind, be it one that is passed over.
    pub documents: usize,
    /// How many documents may be meant as objects, but do not say which.
    pub unidentified: usize,
}

#[derive(Clone)]
pub struct Entry {
    pub reference: ObjectRef,
    /// `None` for an invalid object, and for one that awaits admission.
    pub object: Option<Object>,
    source: Arc<Source>,
    node: NodeId,
    is_v1beta1: bool,
}

impl Manifest {
    pub fn read(file: &Name, bytes: &[u8], options: &ReadOptions) -> Result<Self, Box<Report>> {
        let tree = Tree::parse(bytes).map_err(|error| syntax_report(file, error))?;
        let mut secrets = Vec::new();
        for document in tree.documents() {
            secret::find_spans(document, &mut secrets);
        }
        secrets.sort_by_key(|span| span.start);
        let source = Arc::new(Source { file: file.clone(), tree, secrets });
        let mut reader = Reader { source: &source, options, manifest: Self::default() };
        for document in source.tree.documents() {
            reader.document(document, None);
        }
        Ok(reader.manifest)
    }
}

impl Entry {
    pub fn locate(&self, mut diagnostic: Diagnostic) -> Report {
        let node = self.source.tree.node(self.node);
        let within = diagnostic.within.take();
        let span = if self.is_v1beta1 && self.reference.kind == Kind::Ingress {
            node.locate(&v1beta1::as_written(&diagnostic.field), within)
        } else {
            node.locate(&diagnostic.field, within)
        };
        let report = self.source.place(diagnostic.into(), span);
        // A Secret's field may be an alias of something outside it.
        if self.reference.kind == Kind::Secret { report.without_excerpt() } else { report }
    }

    pub fn decode<T: DeserializeOwned>(&self, findings: &mut Findings) -> Option<T> {
        let Decoded { value, warnings } = decode(self.source.tree.node(self.node));
        for Remark { field, message, help } in warnings {
            findings.warning(field, message);
            help.into_iter().for_each(|help| findings.help(help));
        }
        let refuse = |Remark { field, message, help }| {
            findings.error(field, message);
            help.into_iter().for_each(|help| findings.help(help));
        };
        value.map_err(refuse).ok()
    }

    /// An object that is not written, but follows from this one.
    pub fn derive(&self, object: Object) -> Self {
        let (source, reference) = (self.source.clone(), object.reference());
        Self { reference, object: Some(object), source, ..*self }
    }

    /// `file:line` of the object's start.
    pub fn place(&self) -> String {
        let Source { file, tree, .. } = &*self.source;
        format!("{file}:{}", tree.text().position(tree.node(self.node).span().start).line)
    }
}

struct Source {
    file: Name,
    tree: Tree,
    /// Sorted spans that are never quoted.
    secrets: Vec<Range<usize>>,
}

impl Source {
    fn place(&self, mut report: Report, span: Range<usize>) -> Report {
        report.file = Some(self.file.clone());
        let line = self.tree.text().line_around(span.start);
        let report = report.at(self.tree.text(), span);
        let earlier = self.secrets.partition_point(|secret| secret.start <= line.end);
        match self.secrets[..earlier].last() {
            Some(secret) if secret.end > line.start => report.without_excerpt(),
            _ => report,
        }
    }
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    options: &'a ReadOptions,
    manifest: Manifest,
}

impl<'a> Reader<'a> {
    /// `implied` is the API version and kind of a typed list's items, which need not repeat them.
    fn document(&mut self, node: Node<'a>, implied: Option<(&'a str, &'a str)>) {
        let text = |name| node.get(name).and_then(Node::text).filter(|text| !text.is_empty());
        let version =
            text("apiVersion").or(implied.map(|(version, _)| version)).unwrap_or_default();
        let Some(kind) = text("kind").or(implied.map(|(_, kind)| kind)) else {
            let help = match node.text() {
                Some(table) if table.starts_with("NAME") => "give kubectl `-o yaml`",
                _ => "a Kubernetes object is a mapping with apiVersion, kind and metadata",
            };
            return self.unidentified(Severity::Error, node, "kind", "this has no kind", help);
        };
        self.manifest.documents += 1;
        if node.entry("kind").is_some_and(|(key, _)| key.is_repeated_key()) {
            let message = "this document has two kinds, and only the last counts";
            self.unidentified(Severity::Warning, node, "kind", message, "is a `---` missing?");
        }
        if let Some(item_kind) = kind.strip_suffix("List") {
            return self.list(node, version, item_kind);
        }
        match kinds::recognise(version, kind, &self.options.kinds) {
            Recognition::Known(form) => self.object(node, form),
            Recognition::Other
                if kind == "KubeSchedulerConfiguration"
                    && self.options.kinds.contains(&Kind::Pod) =>
            {
                let message = "a scheduler's configuration is not read from -f";
                self.unidentified(Severity::Warning, node, "kind", message, "give it as --config");
            }
            Recognition::Other => {}
            Recognition::NearMiss { field, message, help } => {
                self.unidentified(Severity::Warning, node, field, &message, &help);
            }
        }
    }

    fn list(&mut self, node: Node<'a>, version: &'a str, item_kind: &'a str) {
        match node.get("items").filter(|items| items.is_sequence() || items.is_null()) {
            Some(items) => {
                let implied = (!item_kind.is_empty()).then_some((version, item_kind));
                for item in items.items().filter(|item| !item.is_null()) {
                    self.document(item, implied);
                }
            }
            None if item_kind.is_empty() => {
                let help = "each object under `items` starts with \"- \"";
                self.unidentified(Severity::Error, node, "items", "a List needs items", help);
            }
            // A custom resource whose name happens to end so.
            None => {}
        }
    }

    fn object(&mut self, node: Node<'a>, form: &kinds::Form) {
        let converted = form.read(node, &self.source.file, &self.options.namespace);
        let entry = Entry {
            reference: converted.reference,
            object: converted.object,
            source: self.source.clone(),
            node: node.id(),
            is_v1beta1: form.api_version.ends_with("/v1beta1"),
        };
        let first = self.manifest.reports.len();
        let reports = converted.diagnostics.into_iter().map(|found| entry.locate(found));
        self.manifest.reports.extend(reports);
        self.manifest.reports[first..].sort_by_key(|report| report.position);
        if entry.reference.key.name.is_empty() {
            self.manifest.unidentified += 1;
        } else {
            self.manifest.entries.push(entry);
        }
    }

    fn unidentified(
        &mut self,
        severity: Severity,
        node: Node<'a>,
        field: &str,
        message: &str,
        help: &str,
    ) {
        let report =
            Report::about_file(severity, self.source.file.clone(), message).with_help(help);
        let span = node.locate(&FieldPath::root(field), None);
        self.manifest.reports.push(self.source.place(report, span));
        self.manifest.unidentified += 1;
    }
}

fn syntax_report(file: &Name, error: SyntaxError) -> Box<Report> {
    let SyntaxError { message, help, text, offset } = error;
    let mut report = Report::about_file(Severity::Error, file.clone(), message);
    report.help = help.map(Into::into);
    let report = report.at(&text, offset..offset);
    Box::new(if secret::may_surround(text.as_str(), offset) {
        report.without_excerpt()
    } else {
        report
    })
}
