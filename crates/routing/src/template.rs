//! Text with nginx variables in it, compiled ahead.

use std::borrow::Cow;

use http::HeaderName;

use crate::{Member, RequestHead, Route, pattern::Captures, request::header_name};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Template(Box<[Part]>);

/// What variables are read from.
pub(crate) struct Scope<'a> {
    pub request: &'a RequestHead<'a>,
    /// The normalised path, which `captures` point into.
    pub path: &'a [u8],
    pub captures: &'a Captures,
    pub route: &'a Route,
    pub member: Option<&'a Member>,
}

/// Where a piece of output came from, which decides how it is escaped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// Written in the template, or taken from the request as it was sent.
    Verbatim,
    /// Taken from the decoded path.
    Decoded,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(Box<str>),
    Variable(Variable),
}

#[derive(Clone, Debug, PartialEq)]
enum Variable {
    Capture(usize),
    Header(HeaderName),
    Cookie(Box<str>),
    Parameter(Box<str>),
    Host,
    Scheme,
    Method,
    Target,
    Path,
    Query,
    QueryMark,
    Client,
    RequestId,
    Namespace,
    IngressName,
    RulePath,
    ServiceName,
    ServicePort,
    UpstreamName,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after)?;
            let variable =
                Variable::named(name).ok_or_else(|| format!("`${name}` is no known variable"))?;
            parts.extend([Part::Text(before.into()), Part::Variable(variable)]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts.into()))
    }

    pub fn expand(&self, scope: &Scope, mut write: impl FnMut(&[u8], Origin)) {
        for part in &self.0 {
            match part {
                Part::Text(text) => write(text.as_bytes(), Origin::Verbatim),
                Part::Variable(variable @ (Variable::Capture(_) | Variable::Path)) => {
                    write(&variable.value(scope).unwrap_or_default(), Origin::Decoded);
                }
                Part::Variable(variable) => {
                    write(&variable.value(scope).unwrap_or_default(), Origin::Verbatim);
                }
            }
        }
    }

    pub fn highest_capture(&self) -> Option<usize> {
        let groups = self.0.iter().filter_map(|part| match part {
            Part::Variable(Variable::Capture(group)) => Some(*group),
            _ => None,
        });
        groups.max()
    }
}

fn split_name(text: &str) -> Result<(&str, &str), String> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}').ok_or_else(|| "`${` is never closed".into());
    }
    let length = match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => 1,
        false => text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()),
    };
    match length {
        0 => Err("`$` must be followed by a variable's name".into()),
        _ => Ok(text.split_at(length)),
    }
}

impl Variable {
    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.as_str() {
            "host" => Self::Host,
            "best_http_host" => Self::Header(http::header::HOST),
            "scheme" | "pass_access_scheme" => Self::Scheme,
            "request_method" => Self::Method,
            "request_uri" => Self::Target,
            "uri" | "document_uri" => Self::Path,
            "args" | "query_string" => Self::Query,
            "is_args" => Self::QueryMark,
            "remote_addr" => Self::Client,
            "req_id" => Self::RequestId,
            "namespace" => Self::Namespace,
            "ingress_name" => Self::IngressName,
            "location_path" => Self::RulePath,
            "service_name" => Self::ServiceName,
            "service_port" => Self::ServicePort,
            "proxy_upstream_name" => Self::UpstreamName,
            _ => match name.split_once('_') {
                Some(("http", header)) => Self::Header(header_name(header)?),
                Some(("cookie", cookie)) => Self::Cookie(cookie.into()),
                Some(("arg", parameter)) => Self::Parameter(parameter.into()),
                _ => Self::Capture(name.parse().ok().filter(|group| (1..=9).contains(group))?),
            },
        })
    }

    fn value<'a>(&self, scope: &Scope<'a>) -> Option<Cow<'a, [u8]>> {
        let Scope { request, route, .. } = *scope;
        let backend = || Some(&scope.member?.backend);
        let owned = |text: String| Some(Cow::Owned(text.into_bytes()));
        Some(Cow::Borrowed(match self {
            Self::Capture(group) => scope.path.get(scope.captures.get(*group)?.clone())?,
            Self::Header(name) => return request.header(name),
            Self::Cookie(name) => request.cookie(name)?,
            Self::Parameter(name) => request.parameter(name)?,
            Self::Host => return owned(request.host()?.into_owned()),
            Self::Scheme => request.scheme().as_bytes(),
            Self::Method => request.method.as_str().as_bytes(),
            Self::Target => request.target().as_bytes(),
            Self::Path => scope.path,
            Self::Query => request.uri.query()?.as_bytes(),
            Self::QueryMark => {
                request.uri.query().filter(|query| !query.is_empty()).and(Some(b"?"))?
            }
            Self::Client => return owned(request.client.to_string()),
            Self::RequestId => request.request_id,
            Self::Namespace => route.ingress.as_ref()?.namespace.as_bytes(),
            Self::IngressName => route.ingress.as_ref()?.name.as_bytes(),
            Self::RulePath => route.path.as_bytes(),
            Self::ServiceName => backend()?.service.name.as_bytes(),
            Self::ServicePort => return owned(backend()?.port.to_string()),
            Self::UpstreamName => backend()?.name.as_bytes(),
        }))
    }
}
