//! Labels, and the selectors that match them. Pods, nodes, namespaces and volumes all use these.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Name, intern};

/// An object's labels, sorted by key. Cloning them copies only a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

/// A label selector. It matches labels that meet every requirement, so an empty one matches
/// everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Box<[Requirement]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Box<[Name]>),
    NotIn(Box<[Name]>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Name> {
        self.0.iter().find(|(each, _)| **each == *key).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// If a key is given twice, the later value counts.
impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self(pairs.collect::<BTreeMap<_, _>>().into_iter().collect())
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(map: &BTreeMap<String, String>) -> Self {
        let pairs = map.iter().map(|(key, value)| (intern::name(key), intern::name(value)));
        Self(intern::labels(pairs.collect()))
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|each| each.operator.accepts(labels.get(&each.key).map(|value| &**value)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Builds the selector that requires each of these labels, as `matchLabels` does.
impl From<&Labels> for Selector {
    fn from(labels: &Labels) -> Self {
        let equal = |(key, value): &(Name, Name)| Requirement {
            key: key.clone(),
            operator: Operator::In([value.clone()].into()),
        };
        Self(labels.iter().map(equal).collect())
    }
}

impl Operator {
    /// Whether a label with this value meets the requirement. `None` means that the label is
    /// absent.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[Name]| values.iter().any(|each| Some(&**each) == value);
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::In(values) => is_among(values),
            Self::NotIn(values) => !is_among(values),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Self::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}
