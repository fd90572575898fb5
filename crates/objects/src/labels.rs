//! Labels, and the selectors that match them.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Name, intern};

/// Sorted by key. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<[(Name, Name)]>);

/// Matches what meets every requirement; with none, it matches everything.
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

/// Of two values for one key, the later counts.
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

/// Asks for each of the labels.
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
