//! Checks the names in `service-match` and `service-weight` against the Services of their Ingress.
//!
//! An entry with a misspelt name would otherwise apply to no Service, and leave the intended one
//! with the default weight or without its gate. So it counts as broken, like one that does not
//! parse.

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Ingress, Name, PathType};

use super::{
    grammar::{self, BrokenEntry, Entries, Meant},
    guess,
    rules::Rules,
};

/// Each guess compares a name with every member's, so only this many are made for an annotation.
const GUESS_LIMIT: usize = 20;

/// The Services that an Ingress leads to.
pub(crate) struct Services<'i> {
    all: HashSet<&'i Name>,
    /// The Services that share a path with another backend, each listed once.
    members: Vec<&'i Name>,
}

/// Every entry of `service-weight` and `service-match` that is an error: the annotation's name
/// without its prefix, and a message that starts with the line and column.
pub fn release_errors(ingress: &Ingress, prefix: &str) -> Vec<(&'static str, String)> {
    let text = |name| ingress.annotation(&format!("{prefix}/{name}")).unwrap_or_default();
    let written = Rules {
        weights: grammar::weights(text("service-weight")),
        matches: grammar::matches(text("service-match")),
        ..Rules::default()
    };
    let Some(rules) = written.held_against(ingress) else { return Vec::new() };
    let weights = rules.weights.broken.iter().map(|entry| ("service-weight", entry.to_string()));
    let matches = rules.matches.broken.iter().map(|entry| ("service-match", entry.to_string()));
    weights.chain(matches).collect()
}

impl Rules {
    /// A copy of the rules in which entries that name no Service of the Ingress are broken, each
    /// with a guess at the Service that was meant. `None` if the rules are empty or no path is
    /// shared.
    pub fn held_against(&self, ingress: &Ingress) -> Option<Self> {
        if self.is_empty() {
            return None;
        }
        let services = Services::of(ingress);
        if !services.has_shared_path() {
            return None;
        }
        let paths = ingress.rules.iter().map(|rule| rule.paths.len()).sum();
        let mut rules = self.refused_for(paths).unwrap_or_else(|| self.clone());
        break_unknown(&mut rules.matches, &services, &services.members, guess::owner_of_rule);

        // If every member has a weight, an extra entry cannot be a typo that matters. It is
        // probably left over from a Service that was removed.
        let mut unweighted = services.members.clone();
        unweighted.retain(|member| !rules.weights.mentions(member));
        if !unweighted.is_empty() {
            let asked: HashMap<_, _> =
                rules.weights.valid.iter().map(|entry| (entry.position, entry.value)).collect();
            break_unknown(&mut rules.weights, &services, &unweighted, guess::owner_of_weight);
            for entry in &mut rules.weights.broken {
                entry.asked = asked.get(&entry.position).copied();
            }
        }
        Some(rules)
    }
}

impl<'i> Services<'i> {
    pub fn of(ingress: &'i Ingress) -> Self {
        let backends = ingress.rules.iter().flat_map(|rule| {
            rule.paths.iter().filter_map(|path| {
                let route = (&rule.host, &path.path, path.path_type == PathType::Exact);
                Some((route, path.backend.as_ref()?))
            })
        });
        let (mut firsts, mut shared) = (HashMap::default(), HashSet::default());
        for (route, backend) in backends.clone() {
            if *firsts.entry(route).or_insert(backend) != backend {
                shared.insert(route);
            }
        }
        let mut seen = HashSet::default();
        let members = (backends.clone())
            .filter(|(route, backend)| shared.contains(route) && seen.insert(&backend.service))
            .map(|(_, backend)| &backend.service)
            .collect();
        Self { all: backends.map(|(_, backend)| &backend.service).collect(), members }
    }

    pub fn has(&self, name: &Name) -> bool {
        self.all.contains(name)
    }

    pub fn has_member(&self, name: &Name) -> bool {
        self.members.contains(&name)
    }

    pub fn has_shared_path(&self) -> bool {
        !self.members.is_empty()
    }
}

pub(super) fn unknown_service(name: &str) -> String {
    format!("no path of this Ingress has the Service `{name}`")
}

/// `candidates` are the members that an entry with an unknown name could have been meant for.
fn break_unknown<T>(
    entries: &mut Entries<T>,
    services: &Services,
    candidates: &[&Name],
    owner_of: fn(&str, &[&Name]) -> Meant,
) {
    let unknown = entries.valid.extract_if(.., |entry| !services.has(&entry.service));
    for (count, entry) in unknown.enumerate() {
        let hint = (count < GUESS_LIMIT).then(|| guess::hint(&entry.service, candidates));
        let hint = hint.flatten().map(|hint| format!("; {hint}")).unwrap_or_default();
        let message = unknown_service(&entry.service) + &hint;
        entries.broken.push(BrokenEntry::new(vec![entry.service], entry.position, message));
    }
    entries.broken.sort_by_key(|entry| entry.position);
    let strays = entries.broken.iter_mut().filter(|it| !it.names.iter().any(|n| services.has(n)));
    for (count, entry) in strays.enumerate() {
        entry.meant = match entry.names.first() {
            Some(typed) if count < GUESS_LIMIT => owner_of(typed, candidates),
            _ => Meant::Anybody,
        };
    }
}
