//! Builds a route's traffic split from either form of a canary release.
//!
//! One form lists several Services for a path in one Ingress, with `service-match` and
//! `service-weight`. The other adds a second Ingress with `canary-*` annotations.

pub(crate) mod canary;
pub(crate) mod grammar;
mod guess;
pub(crate) mod names;
mod remarks;
pub(crate) mod rules;

use lodesman_objects::Name;

/// Parses `service-match` into the Service and the rule of each entry, or gives the first error.
pub fn match_entries(text: &str) -> Result<Vec<(Name, String)>, String> {
    plain(grammar::matches(text))
}

/// Parses `service-weight` into the Service and the weight of each entry, or gives the first error.
pub fn weight_entries(text: &str) -> Result<Vec<(Name, String)>, String> {
    plain(grammar::weights(text))
}

fn plain<T: ToString>(entries: grammar::Entries<T>) -> Result<Vec<(Name, String)>, String> {
    if let Some(broken) = entries.broken.first() {
        return Err(broken.to_string());
    }
    Ok(entries.valid.into_iter().map(|entry| (entry.service, entry.value.to_string())).collect())
}
