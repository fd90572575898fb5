//! The types with which each annotation and ConfigMap key is declared, once.
//!
//! Parsing, `lodesman check`, the webhook and the reference page all work from these declarations.
//! In the names here, "upstream" means ingress-nginx.

use super::{
    policy::{Closes, IngressPolicy},
    resolver::Resolver,
    risk::Risk,
    settings::IngressSettings,
    value::{Invalid, Parser},
};

/// The declarations of one feature, under the title that the reference gives them.
pub struct Group<T: 'static> {
    pub title: &'static str,
    pub declarations: &'static [Declaration<T>],
    /// Runs once all values are read. It looks up other objects, or checks several values together.
    resolve: Option<fn(&mut T, &mut Resolver)>,
    resolves_first: bool,
}

/// All that is known of one annotation (`T` is [`IngressPolicy`]) or one ConfigMap key (`T` is
/// [`IngressSettings`]).
///
/// Make one with `annotation` or `key`, and set the other fields with the methods below.
pub struct Declaration<T> {
    /// Without the annotation prefix, unless it has its own, as `lodesman/release` does.
    pub name: &'static str,
    /// An older name for the same thing, or empty.
    pub alias: &'static str,
    pub risk: Risk,
    /// Empty when the default is "unset".
    pub default: &'static str,
    /// The text for the reference page.
    pub help: &'static str,
    pub is_also_key: bool,
    pub is_inert: bool,
    pub guards: Closes,
    pub(crate) needs: &'static str,
    pub(crate) directive: &'static str,
    pub(crate) is_snippet: bool,
    pub(crate) is_secret: bool,
    pub(crate) is_invalid_if_empty: bool,
    pub(crate) is_vital: bool,
    pub(crate) reads_request: bool,
    pub(crate) is_brought_by_canary: bool,
    pub(crate) restores_upstream: bool,
    pub(crate) leaks_upstream: bool,
    pub(crate) fallback: Option<fn(&mut T) -> &'static str>,
    pub(crate) difference: Option<fn(&str) -> Option<String>>,
    pub(crate) parse: Parser<T>,
    is_untrimmed: bool,
    is_extension: bool,
}

/// Declares an annotation. `default` is parsed like a value, unless it is empty.
pub(crate) const fn annotation(
    name: &'static str,
    default: &'static str,
    help: &'static str,
    parse: Parser<IngressPolicy>,
) -> Declaration<IngressPolicy> {
    declare(name, default, help, parse)
}

/// Declares a key of the controller's ConfigMap.
pub(crate) const fn key(
    name: &'static str,
    default: &'static str,
    help: &'static str,
    parse: Parser<IngressSettings>,
) -> Declaration<IngressSettings> {
    declare(name, default, help, parse)
}

const fn declare<T>(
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
        directive: "",
        is_snippet: false,
        is_secret: false,
        is_invalid_if_empty: false,
        is_vital: false,
        reads_request: false,
        is_brought_by_canary: false,
        restores_upstream: false,
        leaks_upstream: false,
        fallback: None,
        difference: None,
        parse,
        is_untrimmed: false,
        is_extension: false,
    }
}

impl<T> Declaration<T> {
    pub(crate) const fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    pub(crate) const fn alias(self, alias: &'static str) -> Self {
        Self { alias, ..self }
    }

    /// A ConfigMap key of the same name sets the annotation's default.
    pub(crate) const fn also_key(self) -> Self {
        Self { is_also_key: true, ..self }
    }

    /// It only sizes one of nginx's buffers. Its value is checked, and changes nothing.
    pub(crate) const fn inert(self) -> Self {
        Self { is_inert: true, ..self }
    }

    /// It does nothing without this other annotation, and is reported if that is missing.
    pub(crate) const fn needs(self, needs: &'static str) -> Self {
        Self { needs, ..self }
    }

    /// It restricts who may reach a route, so a bad value makes the Ingress's routes answer 503.
    pub(crate) const fn guards_route(self) -> Self {
        Self { guards: Closes::Route, ..self }
    }

    /// It restricts who may reach a host, so a bad value makes all routes of the host answer 503.
    pub(crate) const fn guards_host(self) -> Self {
        Self { guards: Closes::Host, ..self }
    }

    /// This guard has to see a request or a certificate, so it cannot work with `ssl-passthrough`.
    pub(crate) const fn reads_request(self) -> Self {
        Self { reads_request: true, ..self }
    }

    /// A canary Ingress has its own value. All other annotations come from its primary.
    pub(crate) const fn canary_brings(self) -> Self {
        Self { is_brought_by_canary: true, ..self }
    }

    /// An empty value is an error, where it would otherwise count as unset. An empty allow list,
    /// for example, is more likely a template's mistake than a wish to let everyone in.
    pub(crate) const fn empty_is_invalid(self) -> Self {
        Self { is_invalid_if_empty: true, ..self }
    }

    /// `fallback` runs when the value is bad and there is no earlier good one. It picks a safer
    /// state than the default, and returns words that describe it.
    pub(crate) const fn if_invalid(self, fallback: fn(&mut T) -> &'static str) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// The parser reports lines and columns, so it gets the value with the spaces around it.
    pub(crate) const fn untrimmed(self) -> Self {
        Self { is_untrimmed: true, ..self }
    }

    /// The value is nginx configuration. `allow-snippet-annotations` decides whether it may be
    /// used, in place of `annotations-risk-level`.
    pub(crate) const fn snippet(self) -> Self {
        Self { is_snippet: true, ..self.untrimmed() }
    }

    /// No message may repeat the value.
    pub(crate) const fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    /// This nginx directive in a snippet means the same as the annotation.
    pub(crate) const fn directive(self, directive: &'static str) -> Self {
        Self { directive, ..self }
    }

    /// ingress-nginx does not have it. A name that starts with `lodesman/` implies this.
    pub(crate) const fn extension(self) -> Self {
        Self { is_extension: true, ..self }
    }

    /// It only brings back a default of ingress-nginx, so `check` lists it as no difference.
    pub(crate) const fn restores_upstream(self) -> Self {
        Self { restores_upstream: true, ..self }
    }

    /// ingress-nginx keeps the value per Service port, so there it also affects other routes to
    /// that port. `check` lists those routes.
    pub(crate) const fn leaks_upstream(self) -> Self {
        Self { leaks_upstream: true, ..self }
    }

    /// The route cannot work without it, so `check` calls an Ingress with a bad value blocked.
    pub(crate) const fn vital(self) -> Self {
        Self { is_vital: true, ..self }
    }

    /// `difference` tells `check` how ingress-nginx treats a valid value, if it does so differently.
    pub(crate) const fn differs(self, difference: fn(&str) -> Option<String>) -> Self {
        Self { difference: Some(difference), ..self }
    }

    pub(crate) fn is_extension(&self) -> bool {
        self.is_extension || self.name.starts_with("lodesman/")
    }

    /// Parses `value` into `target`.
    pub(crate) fn apply(&self, target: &mut T, value: &str) -> Result<(), Invalid> {
        (self.parse)(target, if self.is_untrimmed { value } else { value.trim() })
    }
}

pub fn all<T>(groups: &'static [Group<T>]) -> impl Iterator<Item = &'static Declaration<T>> {
    groups.iter().flat_map(|group| group.declarations)
}

pub(crate) fn find<T>(groups: &'static [Group<T>], name: &str) -> Option<&'static Declaration<T>> {
    all(groups).find(|each| each.name == name || each.alias == name && !name.is_empty())
}

/// The names of all guards, including their older aliases.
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

/// Stores a parsed value. On an error, the field keeps its old value.
pub(crate) fn set<T>(field: &mut T, value: Result<impl Into<T>, Invalid>) -> Result<(), Invalid> {
    *field = value?.into();
    Ok(())
}

pub(crate) fn declared_name<'a>(full_name: &'a str, prefix: &str) -> Option<&'a str> {
    match full_name.split_once('/')? {
        ("lodesman", _) => Some(full_name),
        (found, name) => (found == prefix).then_some(name),
    }
}

pub(crate) const fn group<T>(
    title: &'static str,
    declarations: &'static [Declaration<T>],
) -> Group<T> {
    Group { title, declarations, resolve: None, resolves_first: false }
}

impl<T> Group<T> {
    /// `resolve` runs once all values are read. Groups take their turns in the table's order.
    pub(crate) const fn then(self, resolve: fn(&mut T, &mut Resolver)) -> Self {
        Self { resolve: Some(resolve), ..self }
    }

    /// Like [`then`](Self::then), but ahead of the other groups, which build on the result.
    pub(crate) const fn first(self, resolve: fn(&mut T, &mut Resolver)) -> Self {
        Self { resolves_first: true, ..self.then(resolve) }
    }
}

/// Runs the `resolve` function of each group that has one.
pub(crate) fn resolve_all<T>(groups: &[Group<T>], target: &mut T, resolver: &mut Resolver) {
    let early = groups.iter().filter(|group| group.resolves_first);
    let late = groups.iter().filter(|group| !group.resolves_first);
    for resolve in early.chain(late).filter_map(|group| group.resolve) {
        resolve(target, resolver);
    }
}
