//! Converts the kinds of Gateway API, with the defaults and the validation of their CRDs.
//!
//! An error stands for something that the CRDs of both channels refuse, so it refuses an object in
//! a file. An object from a cluster is always kept: its CRDs may be newer or older than ours, and
//! it needs a status in any case. Each placeholder is therefore the choice that lets in the least.
//!
//! This file has the checks that all the kinds share.

mod filters;
mod listeners;
mod matches;
mod policies;
mod routes;
mod syntax;

use std::{collections::BTreeMap, fmt::Display, hash::Hash, ops::RangeInclusive};

use foldhash::HashSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub(crate) use self::routes::check_current_route;
use super::{FieldRef, Findings, names};
use crate::{
    Key, Name,
    gateway::{GROUP, Meta, Reference, api},
    intern,
};

/// The group and kind that a reference has if it names none. With `None` it must name both.
type DefaultKind = Option<(&'static str, &'static str)>;

const GATEWAY: DefaultKind = Some((GROUP, "Gateway"));
const SECRET: DefaultKind = Some(("", "Secret"));
const SERVICE: DefaultKind = Some(("", "Service"));

/// The largest number that the CRDs' 32-bit fields hold.
const INT32: u32 = i32::MAX.unsigned_abs();

fn meta(key: Key, found: &ObjectMeta) -> Meta {
    Meta {
        key,
        uid: found.uid.as_deref().map(Name::from),
        created: found.creation_timestamp.as_ref().map(|time| time.0),
        generation: found.generation.unwrap_or_default(),
    }
}

impl Findings {
    /// Checks text that must follow `rule`. `what` names it in messages, as in "a valid hostname".
    fn text(&mut self, at: FieldRef, what: &str, text: &str, rule: names::Rule) -> Name {
        match rule(text) {
            Ok(()) => {}
            Err(_) if text.is_empty() => _ = self.error(at, format!("the {what} is missing")),
            Err(help) => self.error(at, format!("{text:?} is not a valid {what}")).help(help),
        }
        intern::name(text)
    }

    /// Checks text of which only the length is restricted. The message does not quote it, because
    /// it may be a credential in a header.
    fn sized(&mut self, at: FieldRef, text: &str, sizes: RangeInclusive<usize>) -> Name {
        let size = text.chars().count();
        if size < *sizes.start() {
            self.error(at, "a value is required");
        } else if size > *sizes.end() {
            self.error(at, format!("this has {size} characters, and the limit is {}", sizes.end()));
        }
        intern::name(text)
    }

    /// Returns the number, or the nearest one that is in range.
    fn number(&mut self, at: FieldRef, number: i64, range: RangeInclusive<u32>) -> u32 {
        let (least, most) = range.into_inner();
        let nearest = number.clamp(least.into(), most.into());
        if nearest != number {
            self.error(at, format!("{number} is not from {least} to {most}"));
        }
        u32::try_from(nearest).unwrap_or(least)
    }

    fn port_number(&mut self, at: FieldRef, number: i64) -> u16 {
        match u16::try_from(number) {
            Ok(port @ 1..) => port,
            _ => self.port(at.into(), i32::try_from(number).unwrap_or(0)),
        }
    }

    /// Checks the length of a list, and converts its items.
    fn list<T, U>(
        &mut self,
        at: FieldRef,
        items: &[T],
        sizes: RangeInclusive<usize>,
        mut convert: impl FnMut(&mut Self, FieldRef, &T) -> U,
    ) -> Box<[U]> {
        self.count(at, items.len(), sizes);
        at.each(items).map(|(item, at)| convert(self, at, item)).collect()
    }

    fn count(&mut self, at: FieldRef, count: usize, sizes: RangeInclusive<usize>) {
        if count < *sizes.start() {
            self.error(at, "at least one item is required");
        } else if count > *sizes.end() {
            self.error(at, format!("this has {count} items, and the limit is {}", sizes.end()));
        }
    }

    /// Reports each item whose key an earlier item has too. `field` is the item's field that holds
    /// the key, if it has fields. Items without a key are left out.
    fn unique<'a, T, K: Copy + Display + Eq + Hash>(
        &mut self,
        at: FieldRef,
        field: Option<&str>,
        items: &'a [T],
        key: impl Fn(&'a T) -> Option<K>,
    ) {
        if items.len() < 2 {
            return;
        }
        let mut seen = HashSet::default();
        for (item, at) in at.each(items) {
            if let Some(key) = key(item).filter(|key| !seen.insert(*key)) {
                let at = field.map_or(at, |field| at.field(field));
                self.error(at, format!("{:?} is listed twice", key.to_string()));
            }
        }
    }

    /// Returns the index in `words` of a word that must be one of them.
    fn word(&mut self, at: FieldRef, word: &str, words: &[&str]) -> Option<usize> {
        if word.is_empty() {
            self.error(at, format!("one of {} is required", words.join(", ")));
            return None;
        }
        self.one_of(at, word, words)
    }

    /// Reads `defaultScope` or `useDefaultGateways`.
    fn is_all(&mut self, at: FieldRef, word: Option<&str>) -> bool {
        word.is_some_and(|word| self.word(at, word, &["None", "All"]) == Some(1))
    }

    /// Checks the `options` of TLS, and returns their keys.
    fn options(&mut self, at: FieldRef, options: &BTreeMap<String, String>) -> Box<[Name]> {
        self.count(at, options.len(), 0..=16);
        for (key, value) in options {
            self.sized(at.field(key), value, 0..=4096);
        }
        options.keys().map(|key| intern::name(key)).collect()
    }

    fn group_and_kind(
        &mut self,
        at: FieldRef,
        (group, kind): (&Option<String>, &Option<String>),
        default: DefaultKind,
    ) -> (Name, Name) {
        let group = group.as_deref().or(default.map(|(group, _)| group));
        if group.is_none() {
            self.error(at.field("group"), "the group is missing")
                .help("write `group: \"\"` for a Service, Secret or ConfigMap");
        }
        let kind = kind.as_deref().or(default.map(|(_, kind)| kind));
        (
            self.text(at.field("group"), "group", group.unwrap_or_default(), syntax::group),
            self.text(at.field("kind"), "kind", kind.unwrap_or_default(), syntax::kind),
        )
    }

    /// Converts the fields that every reference has.
    fn target(
        &mut self,
        at: FieldRef,
        group_and_kind: (&Option<String>, &Option<String>),
        (namespace, name): (&Option<String>, &str),
        default: DefaultKind,
    ) -> Reference {
        let (group, kind) = self.group_and_kind(at, group_and_kind, default);
        let namespace = (namespace.as_deref())
            .map(|it| self.text(at.field("namespace"), "namespace", it, names::label));
        let name = self.text(at.field("name"), "name", name, syntax::object_name);
        Reference { group, kind, namespace, name }
    }

    fn object_reference(
        &mut self,
        at: FieldRef,
        found: &api::ObjectReference,
        default: DefaultKind,
    ) -> Reference {
        self.target(at, (&found.group, &found.kind), (&found.namespace, &found.name), default)
    }

    fn local_reference(&mut self, at: FieldRef, found: &api::LocalReference) -> Reference {
        self.target(at, (&found.group, &found.kind), (&None, &found.name), None)
    }

    /// Checks the port of the backend at `at`, which a Service must have.
    fn backend_port(&mut self, at: FieldRef, target: &Reference, port: Option<i64>) -> Option<u16> {
        if port.is_none() && target.is("", "Service") {
            self.error(at.field("port"), "a reference to a Service needs a port")
                .help("give the number that the Service has in `spec.ports[].port`");
        }
        port.map(|port| self.port_number(at.field("port"), port))
    }

    /// Checks the optional name of a listener, a rule or a Service's port.
    fn section(&mut self, at: FieldRef, name: &Option<String>) -> Option<Name> {
        name.as_deref().map(|name| self.text(at, "name", name, names::subdomain))
    }
}
