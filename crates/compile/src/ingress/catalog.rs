//! Classes the ConfigMap keys and flags of ingress-nginx that have no declaration of their own.
//!
//! The warnings at run time, the verdicts of `check` and the reference page all come from these
//! tables, so they agree.

pub(crate) mod flags;
pub(crate) mod keys;

use super::value::is_true;

/// How far Lodesman supports a key or a flag of ingress-nginx.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Honoured,
    /// It tunes something that Lodesman does not have, so it is accepted without a warning.
    WithoutMeaning,
    /// It asks for something that Lodesman does not do, so it gets a warning.
    Missing,
}

/// Some keys or flags that are classed alike, for the same reason.
pub struct Entry {
    names: &'static str,
    pub support: Support,
    /// One sentence, for the reference page and for the warning.
    pub reason: &'static str,
    /// Whether a flag may be given without a value.
    pub is_switch: bool,
    /// Whether a value asks only for what Lodesman does anyway.
    is_harmless: fn(&str) -> bool,
    pub(crate) reach: Reach,
    /// The keys that must all be on before ingress-nginx reads this one.
    pub(crate) needs: &'static [&'static str],
}

/// The Ingresses whose requests a key or a flag affects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reach {
    /// It is about logs, metrics, status or TCP services.
    Nothing,
    All,
    /// Those with a host that has a certificate.
    Https,
    /// Those whose certificate comes without any intermediate.
    LoneCertificate,
    /// Those with a rule that names no host.
    CatchAll,
    Grpc,
    /// Those that ask the ConfigMap's auth server.
    GlobalAuth,
    /// Those with a `limit-*` annotation.
    Limited,
    /// Those that do not turn ModSecurity off.
    ModSecurity,
    /// Those for which a snippet may answer with `return`.
    SnippetAnswers,
}

impl Entry {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_whitespace()
    }

    /// Whether `value` asks for something that Lodesman does not do.
    pub fn falls_short(&self, value: &str) -> bool {
        self.support == Support::Missing && !(self.is_harmless)(value.trim())
    }

    const fn new(names: &'static str, support: Support, reason: &'static str) -> Self {
        let (reach, needs) = (Reach::Nothing, &[]);
        Self { names, support, reason, is_switch: false, is_harmless: |_| false, reach, needs }
    }

    const fn switch(self) -> Self {
        Self { is_switch: true, ..self }
    }

    const fn unless(self, is_harmless: fn(&str) -> bool) -> Self {
        Self { is_harmless, ..self }
    }

    const fn reaches(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    const fn needs(self, needs: &'static [&'static str]) -> Self {
        Self { needs, ..self }
    }
}

const fn without_meaning(names: &'static str, reason: &'static str) -> Entry {
    Entry::new(names, Support::WithoutMeaning, reason)
}

const fn missing(names: &'static str, reason: &'static str) -> Entry {
    Entry::new(names, Support::Missing, reason)
}

fn is_off(value: &str) -> bool {
    !is_true(value)
}
