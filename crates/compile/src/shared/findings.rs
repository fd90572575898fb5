//! Holds the diagnostics that are in force. They are filed by the stage that raised them, so that
//! running one stage again replaces only its own.

use std::{collections::BTreeSet, hash::Hash};

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, Key, Name, ObjectRef, Severity};

/// A part of the compilation that can be run again by itself.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Settings,
    Defaults,
    Streams,
    Ingress(Key),
    Host(Name),
    Alias(Name),
    /// All that is found about an object of Gateway API, except in a route's rules.
    Gateway(ObjectRef),
    Rules(ObjectRef),
    /// Giving the ports of this process to Gateways.
    Ports,
}

#[derive(Default)]
pub(crate) struct Findings {
    by_stage: HashMap<Stage, Vec<Diagnostic>>,
    fresh: Vec<Diagnostic>,
}

impl Findings {
    pub fn replace(&mut self, stage: Stage, mut diagnostics: Vec<Diagnostic>) {
        diagnostics.sort_unstable();
        diagnostics.dedup();
        let former = self.by_stage.remove(&stage).unwrap_or_default();
        let is_fresh = |each: &&Diagnostic| former.binary_search(each).is_err();
        self.fresh.extend(diagnostics.iter().filter(is_fresh).cloned());
        if !diagnostics.is_empty() {
            self.by_stage.insert(stage, diagnostics);
        }
    }

    /// The diagnostics that are new since the last call.
    pub fn take_fresh(&mut self) -> Vec<Diagnostic> {
        self.fresh.sort_unstable();
        std::mem::take(&mut self.fresh)
    }

    pub fn has(&self, stage: &Stage, diagnostic: &Diagnostic) -> bool {
        self.by_stage.get(stage).is_some_and(|found| found.binary_search(diagnostic).is_ok())
    }

    pub fn objects_with_errors(&self) -> BTreeSet<&ObjectRef> {
        let errors = self.by_stage.values().flatten().filter(|it| it.severity == Severity::Error);
        errors.map(|diagnostic| &diagnostic.object).collect()
    }

    pub fn all(&self) -> Vec<Diagnostic> {
        let mut all: Vec<_> = self.by_stage.values().flatten().cloned().collect();
        all.sort_unstable();
        all
    }
}
