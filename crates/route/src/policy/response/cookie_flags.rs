//! nginx's `proxy_cookie_flags`, which sets or removes the attributes of a backend's cookies.

use lodesman_http::{Headers, Known};

use crate::{budget, name::Name, pattern::Pattern};

#[derive(Clone, Debug)]
pub struct CookieFlags {
    pub name: CookieName,
    /// The name of an attribute, and the text that takes its place. Without a text it is removed.
    pub attributes: Vec<(&'static str, Option<&'static str>)>,
}

/// Which cookies a rule is for. Case does not matter.
#[derive(Clone, Debug)]
pub enum CookieName {
    Is(Name),
    Matches(Pattern),
}

impl CookieFlags {
    /// Gives each cookie the flags of the first rule that matches its name.
    pub fn apply(rules: &[Self], headers: &mut Headers) {
        headers.replace_values(|header| {
            let line = (header.known() == Some(Known::SetCookie)).then(|| header.value())?;
            let name = line[..memchr::memchr(b'=', line)?].trim_ascii();
            budget::spend(rules.len()).ok()?;
            let rule = rules.iter().find(|rule| match &rule.name {
                CookieName::Is(wanted) => name.eq_ignore_ascii_case(wanted.as_bytes()),
                CookieName::Matches(pattern) => pattern.is_match(name) == Ok(true),
            })?;
            Some(rule.edit(line))
        });
    }

    fn edit(&self, line: &[u8]) -> Vec<u8> {
        let mut parts = line.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        let pair = parts.next();
        let mut attributes: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        for (name, text) in &self.attributes {
            attributes.retain(|attribute| {
                let found = attribute.split(|&byte| byte == b'=').next().unwrap_or_default();
                !found.trim_ascii().eq_ignore_ascii_case(name.as_bytes())
            });
            attributes.extend(text.map(str::as_bytes));
        }
        pair.into_iter().chain(attributes).collect::<Vec<_>>().join(&b"; "[..])
    }
}
