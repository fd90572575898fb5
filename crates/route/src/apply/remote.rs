//! Fills in the URL of an auth server or a mirror for one request.

use http::HeaderValue;

use crate::{
    policy::{
        mirror::Mirror,
        remote::{Remote, RemoteUrl, split_authority},
    },
    scope::Scope,
    template::escape::Escape,
};

impl Mirror {
    /// The URL that gets the copy, or why there is none. `None` if the route has no mirror.
    pub fn remote(&self, scope: &Scope) -> Option<Result<Remote, &'static str>> {
        Some(self.url.as_ref()?.fill_in(scope))
    }

    pub fn host(&self, scope: &Scope) -> Option<HeaderValue> {
        self.host.as_ref()?.header(scope)
    }
}

impl RemoteUrl {
    /// An error says why there is no server to call.
    pub fn fill_in(&self, scope: &Scope) -> Result<Remote, &'static str> {
        let (rule, asked) = (scope.route.map_or("", |route| &route.host), scope.request.host());
        let is_of_rule = asked.is_some_and(|asked| match rule.strip_prefix("*.") {
            Some(parent) => asked.split_once('.').is_some_and(|(_, rest)| rest == parent),
            None => asked == rule,
        });
        let authority = match &self.by_rule {
            Some(_) if rule.is_empty() => {
                return Err(
                    "its rule has no host, so with `$host` a client could choose the server",
                );
            }
            Some(by_rule) if !is_of_rule => by_rule.url(scope),
            _ => self.authority.url(scope),
        };
        let (host, port) = split_authority(&authority).ok_or("its host or port is malformed")?;
        let mut target = self.path.bytes(scope, Escape::Url);
        if !target.starts_with(b"/") {
            target.insert(0, b'/');
        }
        if let Some(query) = &self.query {
            target.push(b'?');
            query.write(scope, Escape::Query, &mut target);
        }
        Ok(Remote {
            is_secure: self.is_secure,
            host: host.into(),
            port: port.unwrap_or(if self.is_secure { 443 } else { 80 }),
            // A `#` in a value would cut off the rest.
            target: String::from_utf8_lossy(&target).replace('#', "%23"),
        })
    }
}
