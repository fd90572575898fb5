//! Each annotation and ConfigMap key is declared once; parsing, checks and docs follow from that.

mod read;
mod resolver;
mod unsupported;
pub(crate) mod value;

pub(crate) use read::{AcceptedValues, declared_name, read};
pub(crate) use resolver::{Resolver, absence};
pub(crate) use unsupported::unsupported_key;
use value::Invalid;

/// The declarations of one feature, under the title that the reference gives them.
pub type Group<T> = (&'static str, &'static [Declaration<T>]);

/// An annotation (when `T` is [`Policy`](crate::Policy)) or a ConfigMap key.
pub struct Declaration<T> {
    /// Without the annotation prefix, unless it has one of its own.
    pub name: &'static str,
    /// An older name, or empty.
    pub alias: &'static str,
    pub risk: Risk,
    /// Empty when the default is "unset".
    pub default: &'static str,
    pub help: &'static str,
    /// A ConfigMap key of the same name sets the annotation's default.
    pub is_also_key: bool,
    /// It only sizes a buffer of nginx's: its value is checked, and changes nothing.
    pub is_inert: bool,
    pub guards: Closes,
    /// The annotation without which it does nothing, or empty.
    pub(crate) needs: &'static str,
    pub(crate) parse: Parser<T>,
}

pub(crate) type Parser<T> = fn(&mut T, &str) -> Result<(), Invalid>;

/// ingress-nginx's rating of the harm that an Ingress's author can do with an annotation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Low,
    Medium,
    #[default]
    High,
    Critical,
}

/// What has to close when a guard cannot be honoured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Closes {
    Nothing,
    Route,
    Host,
}

/// What becomes of an annotation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Supported,
    /// It only sizes a buffer of nginx's.
    Inert,
    /// ingress-nginx has it, and Lodesman does not.
    Unsupported,
    Unknown,
}

impl Standing {
    pub(crate) fn of(name: &str) -> Self {
        match find(crate::ANNOTATIONS, name) {
            Some(declaration) if declaration.is_inert => Self::Inert,
            Some(_) => Self::Supported,
            None if unsupported::names().any(|each| each == name) => Self::Unsupported,
            None => Self::Unknown,
        }
    }
}

pub(crate) const fn declare<T>(
    name: &'static str,
    default: &'static str,
    help: &'static str,
    parse: Parser<T>,
) -> Declaration<T> {
    Declaration {
        name,
        alias: "",
        risk: Risk::Low,
        default,
        help,
        is_also_key: false,
        is_inert: false,
        guards: Closes::Nothing,
        needs: "",
        parse,
    }
}

impl<T> Declaration<T> {
    pub(crate) const fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    pub(crate) const fn alias(self, alias: &'static str) -> Self {
        Self { alias, ..self }
    }

    pub(crate) const fn also_key(self) -> Self {
        Self { is_also_key: true, ..self }
    }

    pub(crate) const fn inert(self) -> Self {
        Self { is_inert: true, ..self }
    }

    pub(crate) const fn needs(self, needs: &'static str) -> Self {
        Self { needs, ..self }
    }

    /// A bad value closes the route.
    pub(crate) const fn guards_route(self) -> Self {
        Self { guards: Closes::Route, ..self }
    }

    /// A bad value closes the Ingress's hosts.
    pub(crate) const fn guards_host(self) -> Self {
        Self { guards: Closes::Host, ..self }
    }
}

/// Whether an annotation's text turns a switch on.
pub fn is_true(text: &str) -> bool {
    value::boolean(text.trim()).unwrap_or(false)
}

pub fn all<T>(groups: &'static [Group<T>]) -> impl Iterator<Item = &'static Declaration<T>> {
    groups.iter().flat_map(|(_, declarations)| *declarations)
}

pub(crate) fn find<T>(groups: &'static [Group<T>], name: &str) -> Option<&'static Declaration<T>> {
    all(groups).find(|each| each.name == name || each.alias == name && !name.is_empty())
}

/// The names of the guards, the older ones too.
pub(crate) fn guard_names<T>(groups: &'static [Group<T>]) -> impl Iterator<Item = &'static str> {
    let guards = all(groups).filter(|each| each.guards != Closes::Nothing);
    guards.flat_map(|each| [each.name, each.alias]).filter(|name| !name.is_empty())
}

/// Whether `typed` is within two edits of `name`, in any case.
pub(crate) fn is_near_miss(typed: &str, name: &str) -> bool {
    typed.len().abs_diff(name.len()) <= 2
        && strsim::osa_distance(&typed.to_ascii_lowercase(), name) <= 2
}

/// A `T` with every declared default applied.
pub(crate) fn defaults<T: Default>(groups: &'static [Group<T>]) -> T {
    let mut target = T::default();
    for declaration in all(groups).filter(|each| !each.default.is_empty()) {
        let parsed = (declaration.parse)(&mut target, declaration.default);
        let is_valid = parsed.err().is_none_or(|invalid| invalid.is_applied);
        debug_assert!(is_valid, "the default of {} is invalid", declaration.name);
    }
    target
}

/// Stores a parsed value, leaving the old one if there is none.
pub(crate) fn set<T>(field: &mut T, value: Result<impl Into<T>, Invalid>) -> Result<(), Invalid> {
    *field = value?.into();
    Ok(())
}
