//! Converts label selectors and node affinity. An invalid selector or term is reported, and matches
//! nothing.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::apis::meta::v1::LabelSelector};

use super::{FieldRef, Findings, names};
use crate::{Labels, Name, NodeAffinity, NodeTerm, Operator, Requirement, Selector};

const OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

pub fn labels(map: &Option<BTreeMap<String, String>>) -> Labels {
    map.as_ref().map(Labels::from).unwrap_or_default()
}

impl Findings {
    /// Returns `None` if the selector is missing or invalid.
    pub fn selector(&mut self, found: Option<&LabelSelector>, at: FieldRef) -> Option<Selector> {
        let found = found?;
        let mut requirements = Selector::from(&labels(&found.match_labels)).0.into_vec();
        for (each, at) in at.field("matchExpressions").items(&found.match_expressions) {
            let operator = self.operator(&each.operator, &each.values, &OPERATORS[..4], at)?;
            requirements.push(self.requirement(&each.key, operator, at)?);
        }
        Some(Selector(requirements.into()))
    }

    pub(super) fn node_affinity(
        &mut self,
        found: &api::NodeAffinity,
        at: FieldRef,
    ) -> NodeAffinity {
        let required = found.required_during_scheduling_ignored_during_execution.as_ref();
        let required = required.map(|selector| {
            let at = at.field("requiredDuringSchedulingIgnoredDuringExecution");
            (at.field("nodeSelectorTerms").each(&selector.node_selector_terms))
                .filter_map(|(term, at)| self.node_term(term, at))
                .collect()
        });
        let preferred = (at.field("preferredDuringSchedulingIgnoredDuringExecution"))
            .items(&found.preferred_during_scheduling_ignored_during_execution)
            .filter(|(term, _)| term.weight != 0)
            .filter_map(|(term, at)| {
                Some((
                    term.weight.into(),
                    self.node_term(&term.preference, at.field("preference"))?,
                ))
            })
            .collect();
        NodeAffinity { required, preferred }
    }

    pub(super) fn node_term(
        &mut self,
        term: &api::NodeSelectorTerm,
        at: FieldRef,
    ) -> Option<NodeTerm> {
        let labels = (at.field("matchExpressions").items(&term.match_expressions))
            .map(|(each, at)| {
                let operator = self.operator(&each.operator, &each.values, &OPERATORS, at)?;
                self.requirement(&each.key, operator, at)
            })
            .collect::<Option<_>>()?;
        let name = (at.field("matchFields").items(&term.match_fields))
            .map(|(each, at)| {
                self.one_of(at.field("key"), &each.key, &["metadata.name"])?;
                if each.values.as_ref().is_none_or(|values| values.len() != 1) {
                    self.error(at.field("values"), "a field is compared with exactly one value");
                    return None;
                }
                self.operator(&each.operator, &each.values, &OPERATORS[..2], at)
            })
            .collect::<Option<_>>()?;
        Some(NodeTerm { labels: Selector(labels), name })
    }

    fn requirement(&mut self, key: &str, operator: Operator, at: FieldRef) -> Option<Requirement> {
        if let Err(help) = names::label_key(key) {
            self.error(at.field("key"), format!("{key:?} is not a valid label key")).help(help);
            return None;
        }
        if let Operator::In(values) | Operator::NotIn(values) = &operator {
            for (value, at) in at.field("values").each(values) {
                if let Err(help) = names::label_value(value) {
                    self.error(at, format!("{value:?} is not a valid label value")).help(help);
                    return None;
                }
            }
        }
        Some(Requirement { key: key.into(), operator })
    }

    fn operator(
        &mut self,
        word: &str,
        values: &Option<Vec<String>>,
        choices: &[&str],
        at: FieldRef,
    ) -> Option<Operator> {
        self.one_of(at.field("operator"), word, choices)?;
        let values = values.as_deref().unwrap_or_default();
        let set = || values.iter().map(|value| Name::from(&**value)).collect();
        let needed = match (word, values) {
            ("In", [_, ..]) => return Some(Operator::In(set())),
            ("NotIn", [_, ..]) => return Some(Operator::NotIn(set())),
            ("Exists", []) => return Some(Operator::Exists),
            ("DoesNotExist", []) => return Some(Operator::DoesNotExist),
            ("Gt" | "Lt", [value]) => {
                let compare = if word == "Gt" { Operator::GreaterThan } else { Operator::LessThan };
                // The API server accepts a bound that is not a number, so this is only a warning.
                let message =
                    || format!("{value:?} is not a whole number, so no node matches the term");
                let bound = value.parse().map_err(|_| self.warning(at.field("values"), message()));
                return bound.ok().map(compare);
            }
            ("In" | "NotIn", _) => "at least one value",
            ("Gt" | "Lt", _) => "exactly one value",
            _ => "no values",
        };
        self.error(at.field("values"), format!("{word} takes {needed}"));
        None
    }
}
