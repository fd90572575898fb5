//! Converts messages from and to the `http` crate's types, which the h2 crate speaks.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, request::Parts};

use crate::{headers::Headers, name::Key, request::Request, target::Target};

impl From<&HeaderMap> for Headers {
    fn from(map: &HeaderMap) -> Self {
        let bytes = map.iter().map(|(name, value)| name.as_str().len() + 2 + value.len()).sum();
        let mut headers = Self::with_capacity(bytes, map.len());
        for (name, value) in map {
            let name = name.as_str().as_bytes();
            let field = headers.store(name, Key::read(name).1, value.as_bytes());
            headers.push(field);
        }
        headers
    }
}

impl Headers {
    /// Returns the headers that HTTP/2 can carry, and the escaped name of one that it cannot. h2
    /// takes no name that is not a token, and no value with a control byte.
    pub fn into_map(self) -> (HeaderMap, Option<String>) {
        let mut map = HeaderMap::try_with_capacity(self.fields.len()).unwrap_or_default();
        let (text, mut lost) = (Bytes::from(self.text), None);
        for field in &self.fields {
            let name = http::HeaderName::from_bytes(&text[field.name()]).ok();
            let value = HeaderValue::from_maybe_shared(text.slice(field.value())).ok();
            let header = name.zip(value).filter(|_| field.key.is_token());
            if header.is_none_or(|(name, value)| map.try_append(name, value).is_err()) {
                lost = Some(text[field.name()].escape_ascii().to_string());
            }
        }
        (map, lost)
    }
}

impl From<&Parts> for Request {
    fn from(parts: &Parts) -> Self {
        let authority = parts.uri.authority().map_or("", |authority| authority.as_str());
        let root = if parts.uri.path().starts_with('/') { "/" } else { "" };
        let target = match parts.uri.path_and_query().map_or(root, |rest| rest.as_str()) {
            // `http://a?b` has the path `/`.
            rest if !rest.starts_with(root) => {
                Target::from_parts(authority.as_bytes(), format!("/{rest}").as_bytes())
            }
            rest => Target::from_parts(authority.as_bytes(), rest.as_bytes()),
        };
        let (method, version) = (parts.method.clone(), parts.version);
        Self { method, target, version, headers: (&parts.headers).into() }
    }
}

impl From<http::Request<()>> for Request {
    fn from(request: http::Request<()>) -> Self {
        Self::from(&request.into_parts().0)
    }
}
