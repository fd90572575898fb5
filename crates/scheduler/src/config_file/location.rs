//! Points at a field of the configuration file, so that an error or a warning can name its line.

use std::{cell::RefCell, fmt::Display, ops::RangeInclusive, time::Duration};

use jiff::SignedDuration;
use lodesman_objects::{
    FieldPath, Name, Report, Segment, Severity, nearest,
    yaml::{self, Node, Remark, Tree},
};
use serde::de::DeserializeOwned;

use super::DEFAULT_SCHEDULER;

/// The file being read, with the problems found in it so far.
pub(crate) struct Source<'t> {
    file: &'t Name,
    tree: &'t Tree,
    reports: RefCell<Vec<Report>>,
}

/// A field of the file, through which problems are reported. The file need not have the field: a
/// report then points at the nearest enclosing field that it has.
#[derive(Clone)]
pub(crate) struct Location<'s> {
    source: Option<(&'s Source<'s>, Node<'s>)>,
    pub path: FieldPath,
    help: Option<String>,
    is_lenient: bool,
}

impl<'t> Source<'t> {
    pub fn new(file: &'t Name, tree: &'t Tree) -> Self {
        Self { file, tree, reports: RefCell::default() }
    }

    pub fn root(&self) -> Option<Location<'_>> {
        let mut documents = self.tree.documents();
        let Some(root) = documents.next() else {
            let report = self.report(Severity::Error, "the file holds no configuration".into());
            self.reports.borrow_mut().push(report.at(self.tree.text(), 0..0));
            return None;
        };
        if let Some(second) = documents.next() {
            let report = self.report(Severity::Warning, "only the first document is read".into());
            self.reports.borrow_mut().push(report.at(self.tree.text(), second.span()));
        }
        Some(Location { source: Some((self, root)), ..Location::nowhere() })
    }

    pub fn errors(&self) -> usize {
        self.reports.borrow().iter().filter(|report| report.severity == Severity::Error).count()
    }

    /// The problems, in the order of their lines.
    pub fn into_reports(self) -> Vec<Report> {
        let mut reports = self.reports.into_inner();
        reports.sort_by_key(|report| report.position.map(|at| (at.line, at.column)));
        reports.dedup();
        reports
    }

    fn report(&self, severity: Severity, message: String) -> Report {
        Report::about_file(severity, self.file.clone(), message)
    }
}

impl<'s> Location<'s> {
    /// A location for the built-in configuration, which has no file. Reports to it are dropped.
    pub fn nowhere() -> Self {
        Self { source: None, path: FieldPath::default(), help: None, is_lenient: false }
    }

    pub fn field(&self, name: &str) -> Self {
        Self { path: self.path.clone().field(name), ..self.clone() }
    }

    pub fn index(&self, index: usize) -> Self {
        Self { path: self.path.clone().index(index), ..self.clone() }
    }

    /// Each item of the list `name`, with its place.
    pub fn items<I: IntoIterator>(
        &self,
        name: &str,
        list: I,
    ) -> impl Iterator<Item = (I::Item, Location<'s>)> + use<'s, I> {
        let at = self.field(name);
        list.into_iter().enumerate().map(move |(index, item)| (item, at.index(index)))
    }

    /// Adds advice to the reports that are made through the result.
    pub fn help(&self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self.clone() }
    }

    /// Adds "did you mean" advice if `typed` is close to a known name.
    pub fn suggest<'k>(&self, typed: &str, known: impl IntoIterator<Item = &'k str>) -> Self {
        nearest(typed, known)
            .map_or(self.clone(), |name| self.help(format!("did you mean `{name}`?")))
    }

    /// If `is_lenient`, errors become warnings. That is for the arguments of a plugin that is not
    /// enabled.
    pub fn lenient(&self, is_lenient: bool) -> Self {
        Self { is_lenient, ..self.clone() }
    }

    pub fn node(&self) -> Option<Node<'s>> {
        self.path.segments().iter().try_fold(self.source?.1, |node, segment| match segment {
            Segment::Field(name) => node.get(name),
            Segment::Index(index) => node.item(*index),
        })
    }

    /// Decodes the field as strictly as kube-scheduler does. What would be a warning in a manifest,
    /// such as an unknown field, is an error here.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        let yaml::Decoded { value, warnings } = yaml::decode(self.node()?);
        let is_clean = warnings.is_empty();
        for Remark { field, message, help } in warnings {
            // The decoder's warnings go on to say how a manifest is read despite the problem. That
            // is untrue of an error, so we cut those clauses off.
            let message = [" is ignored", ", and only its last", ", which the API server"]
                .iter()
                .fold(&*message, |text, clause| text.rsplit_once(clause).map_or(text, |cut| cut.0));
            let help = help.map(|help| help.replace("it is read as text here; ", ""));
            self.remark(Remark { field, message: message.into(), help });
        }
        value.map_err(|remark| self.remark(remark)).ok().filter(|_| is_clean)
    }

    /// Reports an error whose field is relative to this one.
    pub fn remark(&self, Remark { field, message, help }: Remark) {
        let at = field.segments().iter().fold(self.clone(), |at, segment| match segment {
            Segment::Field(name) => at.field(name),
            Segment::Index(index) => at.index(*index),
        });
        Self { help, ..at }.error(message);
    }

    /// Reports an error if the number is outside `range`, and returns the nearest number inside it.
    pub fn within(&self, number: impl Into<i64>, range: RangeInclusive<i64>) -> i64 {
        let (number, (low, high)) = (number.into(), range.into_inner());
        let name = self.name();
        match high {
            _ if (low..=high).contains(&number) => {}
            i64::MAX => self.error(format!("{name} is {number}, but must be at least {low}")),
            _ => self.error(format!("{name} is {number}, but must be from {low} to {high}")),
        }
        number.clamp(low, high)
    }

    /// Parses a duration in Go's format, such as `1m30s`. A negative one gives `None`, and is also
    /// an error if the setting `is_used`.
    pub fn duration(&self, text: &str, is_used: bool) -> Option<Duration> {
        // jiff accepts more units than Go. We refuse those, so that kube-scheduler can read any
        // file that we do.
        let mut units = text.split(|c: char| c.is_ascii_digit() || "+-.".contains(c));
        let is_go = units.all(|unit| ["", "ns", "us", "µs", "ms", "s", "m", "h"].contains(&unit));
        let parsed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
        let Some(time) = parsed.filter(|time| is_go && time.as_secs() <= u32::MAX.into()) else {
            self.error(format!(
                "{} is {text:?}, but must be a time such as 15s or 1m30s",
                self.name()
            ));
            return None;
        };
        if time.is_negative() && is_used {
            self.error(format!("{} is negative", self.name()));
        }
        time.try_into().ok()
    }

    /// Reports `key` unless it is valid as a label's key, as resource names and topology keys must be.
    pub fn check_label_key(&self, key: &str) {
        if let Err(help) = lodesman_objects::check_label_key(key) {
            self.help(help).error(format!("{key:?} is not a valid name"));
        }
    }

    /// Whether the file has this field, with a value other than null.
    pub fn is_given(&self) -> bool {
        self.node().is_some_and(|node| !node.is_null())
    }

    /// The field's own name.
    pub fn name(&self) -> &str {
        match self.path.segments().last() {
            Some(Segment::Field(name)) => name,
            _ => "the item",
        }
    }

    pub fn error(&self, message: impl Display) {
        if self.is_lenient {
            return self.warn(format!("{message}; the plugin is not enabled, so this is accepted"));
        }
        self.add(Severity::Error, message);
    }

    pub fn warn(&self, message: impl Display) {
        self.add(Severity::Warning, message);
    }

    fn add(&self, severity: Severity, message: impl Display) {
        let Some((source, root)) = self.source else { return };
        let message = match self.profile(root) {
            Some(profile) => format!("profile {profile}: {message}"),
            None => message.to_string(),
        };
        let span = root.locate(&self.path, None);
        let mut report = source.report(severity, message).at(source.tree.text(), span);
        (report.field, report.help) = (self.path.clone(), self.help.clone());
        source.reports.borrow_mut().push(report);
    }

    /// The name of the profile that this field is in. It is read from the YAML itself, since a
    /// profile that fails to decode must be named too.
    fn profile(&self, root: Node) -> Option<String> {
        let (profile, number) = match self.path.segments() {
            [Segment::Field(name), Segment::Index(index), ..] if &**name == "profiles" => {
                let all = root.get(name)?;
                (all.item(*index)?, (all.items().len() > 1).then_some(index + 1))
            }
            [Segment::Field(name), _, ..] if ["plugins", "pluginConfig"].contains(&&**name) => {
                (root, None)
            }
            _ => return None,
        };
        let name = profile.get("schedulerName").filter(|name| !name.is_null()).and_then(Node::text);
        Some(match (name, number) {
            (None, Some(number)) => number.to_string(),
            _ => format!("{:?}", name.unwrap_or(DEFAULT_SCHEDULER)),
        })
    }
}
