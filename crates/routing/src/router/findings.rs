//! The diagnostics in force, filed by the step that raised them.

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, Key, Name};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Settings,
    Defaults,
    Streams,
    Ingress(Key),
    Host(Name),
    Alias(Name),
}

#[derive(Default)]
pub(super) struct Findings {
    by_step: HashMap<Step, Vec<Diagnostic>>,
    fresh: Vec<Diagnostic>,
}

impl Findings {
    pub fn replace(&mut self, step: Step, mut diagnostics: Vec<Diagnostic>) {
        diagnostics.sort_unstable();
        diagnostics.dedup();
        let former = self.by_step.remove(&step).unwrap_or_default();
        let is_fresh = |each: &&Diagnostic| former.binary_search(each).is_err();
        self.fresh.extend(diagnostics.iter().filter(is_fresh).cloned());
        if !diagnostics.is_empty() {
            self.by_step.insert(step, diagnostics);
        }
    }

    /// Those raised since the last call.
    pub fn take_fresh(&mut self) -> Vec<Diagnostic> {
        self.fresh.sort_unstable();
        std::mem::take(&mut self.fresh)
    }

    pub fn has(&self, step: &Step, diagnostic: &Diagnostic) -> bool {
        self.by_step.get(step).is_some_and(|found| found.binary_search(diagnostic).is_ok())
    }

    pub fn all(&self) -> Vec<Diagnostic> {
        let mut all: Vec<_> = self.by_step.values().flatten().cloned().collect();
        all.sort_unstable();
        all
    }
}
