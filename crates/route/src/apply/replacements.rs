//! Rewrites the cookies and redirects in a backend's response.

use http::StatusCode;
use lodesman_http::{Headers, Known};

use crate::{
    policy::replacements::{Replacements, Search},
    reply::Reply,
    scope::Scope,
    template::{Template, escape::Escape},
    visit::Visit,
};

impl Replacements {
    /// `headers` must be those that the backend sent.
    pub fn apply(&self, scope: &Scope, headers: &mut Headers) {
        headers.replace_values(|header| match header.known()? {
            Known::SetCookie => Some(self.cookie(scope, header.value())),
            Known::Location => self.location(scope, header.value()),
            Known::Refresh => self.refresh(scope, header.value()),
            _ => None,
        });
    }

    fn cookie(&self, scope: &Scope, line: &[u8]) -> Vec<u8> {
        let replaced = |attribute: &[u8]| {
            let (name, value) = attribute.split_at(memchr::memchr(b'=', attribute)?);
            let rules = match &name.trim_ascii().to_ascii_lowercase()[..] {
                b"domain" => &self.cookie_domains,
                b"path" => &self.cookie_paths,
                _ => return None,
            };
            let value = value[1..].trim_ascii();
            let value = rules.iter().find_map(|(from, to)| from.replace(scope, value, to))?;
            Some([name, b"=", &value].concat())
        };
        let mut parts = line.split(|&byte| byte == b';');
        let mut cookie = parts.next().unwrap_or_default().to_vec();
        for attribute in parts {
            cookie.push(b';');
            cookie.extend_from_slice(replaced(attribute).as_deref().unwrap_or(attribute));
        }
        cookie
    }

    fn location(&self, scope: &Scope, url: &[u8]) -> Option<Vec<u8>> {
        match String::from_utf8(self.url(scope, url)?) {
            Ok(url) => Reply::redirect(scope, StatusCode::FOUND, url, "").location.map(Into::into),
            Err(raw) => Some(raw.into_bytes()),
        }
    }

    pub fn refresh(&self, scope: &Scope, line: &[u8]) -> Option<Vec<u8>> {
        let start = line.windows(4).position(|word| word.eq_ignore_ascii_case(b"url="))? + 4;
        Some([&line[..start], &self.url(scope, &line[start..])?].concat())
    }

    fn url(&self, scope: &Scope, url: &[u8]) -> Option<Vec<u8>> {
        let annotated = self.redirect_from.as_ref().zip(self.redirect_to.as_ref());
        let mut rules = self.redirects.iter().map(|(from, to)| (from, to)).chain(annotated);
        rules.find_map(|(from, to)| from.replace(scope, url, to))
    }
}

impl Search {
    pub fn replace(&self, scope: &Scope, value: &[u8], to: &Template) -> Option<Vec<u8>> {
        match self {
            Self::Prefix(from) => {
                let rest = value.strip_prefix(&from.bytes(scope, Escape::None)[..])?;
                Some([&to.bytes(scope, Escape::Header), rest].concat())
            }
            Self::Domain(from) => {
                let (dot, domain) = value.split_at(usize::from(value.starts_with(b".")));
                let is_match = domain.eq_ignore_ascii_case(&from.bytes(scope, Escape::None));
                is_match.then(|| [dot, &to.bytes(scope, Escape::Header)].concat())
            }
            Self::Pattern(pattern) => {
                let captures = pattern.captures(value).ok()??;
                let fresh = || *Visit::new(&scope.path());
                let mut visit = scope.visit.cloned().unwrap_or_else(fresh);
                visit.set_captures(value.into(), captures);
                Some(to.bytes(&Scope { visit: Some(&visit), ..*scope }, Escape::Header))
            }
        }
    }
}
