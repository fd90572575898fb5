//! Reads the objects in one manifest file, and finds the line and column of a diagnostic in it.
//!
//! The `files` crate supplies the bytes. Routing kinds are converted here. Scheduling kinds depend
//! on objects in other files, such as a pod's PriorityClass, so they are only identified here, and
//! the `admission` crate converts them later.

mod kinds;
mod secret;
#[cfg(test)]
mod tests;
mod v1beta1;

use std::{borrow::Cow, ops::Range, sync::Arc};

use serde::de::DeserializeOwned;

use crate::{
    Deployment, Diagnostic, FieldPath, Kind, Name, Object, ObjectRef, Report, Severity,
    convert::Findings,
    yaml::{Decoded, Node, NodeId, Remark, SyntaxError, Tree, decode_noting_unknown},
};
use kinds::Recognition;

/// Which objects to read, and how to complete them.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The namespace of objects that name none.
    pub namespace: Name,
    /// The kinds to read. Objects of other kinds are skipped. Without pods, a Deployment is read
    /// only if it has an annotation for canaries.
    pub kinds: Vec<Kind>,
}

/// The objects in one file, and the problems that were found in it.
#[derive(Default)]
pub struct Manifest {
    pub entries: Vec<Entry>,
    pub reports: Vec<Report>,
    /// How many documents have a `kind`, including kinds that are skipped.
    pub documents: usize,
    /// How many documents look like objects, but lack a usable kind or name.
    pub unidentified: usize,
}

/// One object of a manifest, with a link back to the text that it was read from.
#[derive(Clone)]
pub struct Entry {
    pub reference: ObjectRef,
    /// `None` if the object is invalid, or if admission has yet to convert it.
    pub object: Option<Object>,
    source: Arc<Source>,
    node: NodeId,
    is_v1beta1: bool,
}

impl Manifest {
    /// Parses a file's bytes. It fails only if they are not YAML or JSON: problems with single
    /// objects go in [`reports`](Self::reports).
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
    /// Adds the file, line and column to a diagnostic about this object.
    pub fn locate(&self, mut diagnostic: Diagnostic) -> Report {
        let node = self.source.tree.node(self.node);
        let within = diagnostic.within.take();
        let span = if self.is_v1beta1 && self.reference.kind == Kind::Ingress {
            node.locate(&v1beta1::as_written(&diagnostic.field), within)
        } else {
            node.locate(&diagnostic.field, within)
        };
        let report = self.source.place(diagnostic.into(), span);
        // Never quote a line for a Secret. Through a YAML alias, its value may be written outside
        // the Secret's own lines.
        if self.reference.kind == Kind::Secret { report.without_excerpt() } else { report }
    }

    /// Deserialises the object's text as a `T`, and records any problems in `findings`.
    pub fn decode<T: DeserializeOwned>(&self, findings: &mut Findings) -> Option<T> {
        let (Decoded { value, warnings }, unknown_fields) =
            decode_noting_unknown(self.source.tree.node(self.node));
        findings.unknown_fields = unknown_fields;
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

    /// An entry for an object that this one gives rise to, such as a pod of a Deployment.
    /// Diagnostics about it point at this entry's text.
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
    /// The byte ranges that may hold Secrets, sorted. Reports never quote these lines.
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
    /// Reads one document or list item. The items of a typed list, such as a `PodList`, may omit
    /// their API version and kind, and `implied` then gives them.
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
        let mut wanted = Cow::from(&self.options.kinds);
        if wanted.contains(&Kind::Deployment)
            && !wanted.contains(&Kind::Pod)
            && !mentions_canary(node)
        {
            wanted.to_mut().retain(|kind| *kind != Kind::Deployment);
        }
        match kinds::recognise(version, kind, &wanted) {
            Recognition::Known(known) => self.object(node, known),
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
            // This is a custom resource whose kind happens to end in "List".
            None => {}
        }
    }

    fn object(&mut self, node: Node<'a>, known: &kinds::KnownType) {
        let converted = known.read(node, &self.source.file, &self.options.namespace);
        let entry = Entry {
            reference: converted.reference,
            object: converted.object,
            source: self.source.clone(),
            node: node.id(),
            is_v1beta1: known.api_version.ends_with("/v1beta1"),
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

/// Whether the object, or its pod template, has an annotation for canaries.
fn mentions_canary(node: Node<'_>) -> bool {
    let owners = [Some(node), node.get("spec").and_then(|spec| spec.get("template"))];
    let maps = owners.into_iter().filter_map(|owner| owner?.get("metadata")?.get("annotations"));
    let mut names = maps
        .filter(|map| map.is_mapping())
        .flat_map(Node::entries)
        .filter_map(|(name, _)| name.text());
    names.any(|name| name.starts_with(Deployment::CANARY))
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
