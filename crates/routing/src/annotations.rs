//! Each annotation and ConfigMap key is declared once; parsing, checks and docs follow from that.

mod read;
mod table;
mod unsupported;
pub(crate) mod value;

pub(crate) use read::{AcceptedValues, read};
pub use table::ANNOTATIONS;
pub(crate) use unsupported::{Closes, unsupported_key};
use value::Invalid;

/// An annotation (when `T` is [`Policy`](crate::Policy)) or a ConfigMap key.
pub struct Declaration<T> {
    /// Without the annotation prefix, unless it has one of its own.
    pub name: &'static str,
    pub risk: Risk,
    /// Empty when the default is "unset".
    pub default: &'static str,
    pub help: &'static str,
    /// A ConfigMap key of the same name sets the annotation's default.
    pub is_also_key: bool,
    pub(crate) parse: Parser<T>,
}

type Parser<T> = fn(&mut T, &str) -> Result<(), Invalid>;

/// ingress-nginx's rating of the harm that an Ingress's author can do with an annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Low,
    Medium,
    High,
    Critical,
}

pub(crate) const fn declare<T>(
    name: &'static str,
    default: &'static str,
    help: &'static str,
    parse: Parser<T>,
) -> Declaration<T> {
    Declaration { name, risk: Risk::Low, default, help, is_also_key: false, parse }
}

impl<T> Declaration<T> {
    const fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    const fn also_key(self) -> Self {
        Self { is_also_key: true, ..self }
    }
}

/// A `T` with every declared default applied.
pub(crate) fn defaults<T: Default>(declarations: &[Declaration<T>]) -> T {
    let mut target = T::default();
    for declaration in declarations.iter().filter(|each| !each.default.is_empty()) {
        let parsed = (declaration.parse)(&mut target, declaration.default);
        debug_assert!(parsed.is_ok(), "the default of {} is invalid", declaration.name);
    }
    target
}

/// Stores a parsed value, leaving the old one if there is none.
pub(crate) fn set<T>(field: &mut T, value: Result<impl Into<T>, Invalid>) -> Result<(), Invalid> {
    *field = value?.into();
    Ok(())
}
