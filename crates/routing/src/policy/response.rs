//! Rules for a response's headers, with nginx's order and inheritance.

mod expires;

use std::time::SystemTime;

pub(crate) use expires::Expires;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use crate::{Scope, Template};

#[derive(Clone, Debug, Default)]
pub struct ResponseRules {
    pub(crate) set: Vec<SetHeader>,
    pub(crate) add: Vec<AddHeader>,
    pub(crate) expires: Option<Expires>,
    /// A backend's headers that the client does not get.
    pub hidden: Vec<HeaderName>,
    /// Those that it gets although the proxy would keep them back.
    pub passed: Vec<HeaderName>,
    /// The type of a snippet's own text.
    pub(crate) default_type: Option<HeaderValue>,
    pub logs: Option<bool>,
}

/// `more_set_headers` or `more_clear_headers`.
#[derive(Clone, Debug)]
pub(crate) struct SetHeader {
    pub name: HeaderName,
    /// The name is only the start of those to clear.
    pub is_prefix: bool,
    pub value: Template,
    pub appends: bool,
    /// Empty lists hold for all.
    pub statuses: Vec<StatusCode>,
    pub types: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct AddHeader {
    pub name: HeaderName,
    pub value: Template,
    pub is_always: bool,
}

impl ResponseRules {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.add.is_empty() && self.expires.is_none()
    }

    pub fn reads_response(&self) -> bool {
        let added = self.add.iter().map(|each| &each.value);
        self.set.iter().map(|each| &each.value).chain(added).any(Template::reads_response)
    }

    /// `levels` go from the outermost in.
    pub fn apply(
        levels: &[&Self],
        scope: &Scope,
        status: StatusCode,
        headers: &mut HeaderMap,
        now: SystemTime,
    ) {
        for rule in levels.iter().flat_map(|level| &level.set) {
            rule.apply(scope, status, headers);
        }
        let is_usual = Self::is_usual(status);
        if let Some(expires) =
            levels.iter().rev().find_map(|level| level.expires).filter(|_| is_usual)
        {
            expires.apply(headers, now);
        }
        let added = levels.iter().rev().map(|level| &level.add).find(|add| !add.is_empty());
        for rule in added.into_iter().flatten().filter(|rule| is_usual || rule.is_always) {
            let is_single =
                [header::CONTENT_TYPE, header::ETAG, header::LAST_MODIFIED].contains(&rule.name);
            match rule.value.header(scope) {
                Some(value) if is_single => drop(headers.insert(&rule.name, value)),
                Some(value) => drop(headers.append(&rule.name, value)),
                None if is_single => drop(headers.remove(&rule.name)),
                None => {}
            }
        }
    }

    /// The statuses that get `add_header`'s headers without `always`.
    pub fn is_usual(status: StatusCode) -> bool {
        matches!(status.as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308)
    }

    /// Adds rules that stand at the same level.
    pub(crate) fn extend(&mut self, later: &Self) {
        self.set.extend_from_slice(&later.set);
        self.add.extend_from_slice(&later.add);
        self.hidden.extend_from_slice(&later.hidden);
        self.passed.extend_from_slice(&later.passed);
        self.expires = later.expires.or(self.expires);
        self.default_type = later.default_type.clone().or(self.default_type.take());
        self.logs = later.logs.or(self.logs);
    }

    pub(crate) fn inherit(&mut self, outer: &Self) {
        let own = std::mem::replace(self, outer.clone());
        if !own.add.is_empty() {
            self.add.clear();
        }
        self.hidden.retain(|name| own.hidden.is_empty() && !own.passed.contains(name));
        self.extend(&own);
    }
}

/// Tells caches that the response depends on this header of the request.
pub(crate) fn vary_on(name: &'static str, headers: &mut HeaderMap) {
    let lines = headers.get_all(header::VARY).into_iter().filter_map(|line| line.to_str().ok());
    let mut names = lines.flat_map(|line| line.split(',')).map(str::trim);
    if !names.any(|each| each == "*" || each.eq_ignore_ascii_case(name)) {
        headers.append(header::VARY, HeaderValue::from_static(name));
    }
}

impl SetHeader {
    pub fn new(name: HeaderName, value: Template) -> Self {
        Self {
            name,
            is_prefix: false,
            value,
            appends: false,
            statuses: Vec::new(),
            types: Vec::new(),
        }
    }

    fn apply(&self, scope: &Scope, status: StatusCode, headers: &mut HeaderMap) {
        let is_of_type = |wanted: &String| {
            let found = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let found = found.and_then(|value| value.split(';').next());
            found.is_some_and(|found| found.trim().eq_ignore_ascii_case(wanted))
        };
        let holds = (self.statuses.is_empty() || self.statuses.contains(&status))
            && (self.types.is_empty() || self.types.iter().any(is_of_type));
        match holds.then(|| self.value.header(scope)) {
            None => {}
            Some(Some(value)) if self.appends => drop(headers.append(&self.name, value)),
            Some(Some(value)) => drop(headers.insert(&self.name, value)),
            Some(None) if self.is_prefix => {
                let is_meant = |name: &&HeaderName| {
                    name.as_str().starts_with(self.name.as_str())
                        && !super::headers::is_framing(name)
                };
                let names: Vec<_> = headers.keys().filter(is_meant).cloned().collect();
                names.iter().for_each(|name| drop(headers.remove(name)));
            }
            Some(None) => drop(headers.remove(&self.name)),
        }
    }
}
