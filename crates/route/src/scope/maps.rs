//! Reads the variables that snippets and maps define.
//!
//! A map is looked up only when a text reads it. As in nginx, the value is then kept for the rest
//! of the request, so a map of `$uri` does not change with a later rewrite. It is kept in the visit,
//! because each other reading of an ambiguous path has a visit of its own, and needs its own value.

use super::{PART_STEPS, Scope};
use crate::{
    budget::{self, Budget, StepLimit},
    pattern::{Captures, Pattern},
    template::{
        Part, SUBDOMAIN, Template,
        escape::Escape,
        map::{Keys, Lookup, Map, Search},
        variable::Variable,
    },
};

/// What a lookup costs, beside its source, its expressions and its value.
const LOOKUP_STEPS: usize = 64;

/// The outcome of a search.
struct Found<'m> {
    /// The value that was looked up.
    text: Vec<u8>,
    index: Option<usize>,
    expression: Option<(&'m Pattern, Captures)>,
}

impl Scope<'_> {
    /// Appends what a snippet has set the variable to, or else the label of `$subdomain`.
    pub(super) fn write_assigned(&self, name: &str, into: &mut Vec<u8>) -> Option<()> {
        if let Some(value) = self.visit.and_then(|visit| visit.variable(name)) {
            into.extend_from_slice(value);
            return Some(());
        }
        let parent = self.route.filter(|_| name == SUBDOMAIN)?.host.strip_prefix("*.")?;
        let host = self.request.host()?;
        // A request for one of the host's aliases has no such label.
        let (label, _) = host.split_once('.').filter(|(_, rest)| *rest == parent)?;
        let is_word = label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        is_word.then(|| into.extend_from_slice(label.as_bytes()))
    }
}

impl Map {
    /// Appends the value. There is none if the budget runs out, and the budget's owner then refuses
    /// the request.
    pub(super) fn write(&self, scope: &Scope, into: &mut Vec<u8>) -> Option<()> {
        let is_known = scope.write_assigned(&self.name, into).is_some()
            || scope.visit.is_some_and(|visit| visit.write_kept(&self.name, into));
        if is_known {
            return Some(());
        }
        let (_budget, start) = (Budget::open(), into.len());
        let has_value = self.look_up(scope, into).unwrap_or(false);
        if !has_value {
            into.truncate(start);
        }
        has_value.then_some(())
    }

    fn look_up(&self, scope: &Scope, into: &mut Vec<u8>) -> Result<bool, StepLimit> {
        match &self.lookup {
            Lookup::Table { search, values, default, is_volatile } => {
                let (found, start) = (search.run(scope)?, into.len());
                if let Some(visit) = scope.visit {
                    found.named_groups().for_each(|(name, value)| visit.keep(name, value));
                }
                let value = found.index.and_then(|index| values.get(index));
                found.write(value.unwrap_or(default), scope, into)?;
                if let Some(visit) = scope.visit.filter(|_| !is_volatile) {
                    visit.keep(&self.name, &into[start..]);
                }
                Ok(true)
            }
            Lookup::Group(searches) => {
                for search in searches {
                    let found = search.run(scope)?;
                    let mut groups = found.named_groups();
                    if let Some((_, value)) =
                        groups.find(|(name, _)| name.eq_ignore_ascii_case(&self.name))
                    {
                        into.extend_from_slice(value);
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

impl Search {
    fn run(&self, scope: &Scope) -> Result<Found<'_>, StepLimit> {
        budget::spend(LOOKUP_STEPS)?;
        let text = self.source.bytes(scope, Escape::None);
        let (index, expression) = match &self.keys {
            Keys::Text(keys) => {
                keys.find(&text)?.map_or((None, None), |hit| (Some(hit.index), hit.expression))
            }
            Keys::Addresses(keys) => (keys.find(&text, scope.request), None),
        };
        // If the source was cut short, the wrong key may have matched.
        budget::spend(0)?;
        Ok(Found { text, index, expression })
    }
}

impl Found<'_> {
    /// Writes a map's value, in which `$1` belongs to the expression that matched, if one did.
    fn write(&self, value: &Template, scope: &Scope, into: &mut Vec<u8>) -> Result<(), StepLimit> {
        for part in &value.0 {
            let start = into.len();
            match part {
                Part::Text(text) => into.extend_from_slice(text.as_bytes()),
                Part::Variable(Variable::Capture(group)) if self.expression.is_some() => {
                    into.extend_from_slice(self.group(*group));
                }
                Part::Variable(variable) => {
                    variable.write(scope, into);
                }
            }
            budget::spend(PART_STEPS + (into.len() - start))?;
        }
        Ok(())
    }

    fn named_groups(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let groups = self.expression.iter().flat_map(|(pattern, _)| pattern.named_groups());
        groups.map(|(group, name)| (name, self.group(group)))
    }

    fn group(&self, group: usize) -> &[u8] {
        let at = self.expression.as_ref().and_then(|(_, groups)| groups.get(group));
        at.and_then(|at| self.text.get(at.clone())).unwrap_or_default()
    }
}
