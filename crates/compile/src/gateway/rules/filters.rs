//! Compiles the filters of a rule or of one of its backends.

use std::sync::Arc;

use http::{HeaderValue, StatusCode};
use lodesman_http::{HeaderName, Known};
use lodesman_objects::{
    FieldPath, Name,
    gateway::{self, Filter, HeaderModifier, PathModifier},
};
use lodesman_route::policy::{
    filters::{CorsRule, Filters, HeaderEdits, MirrorTo, PathEdit, Redirect, UrlRewrite},
    headers::is_framing,
};

use super::{Compiler, Invalid};

impl Compiler<'_> {
    /// `owner` is the field of the rule or the backend that has these filters.
    pub(super) fn filters(
        &mut self,
        route_id: u64,
        rule: &gateway::Rule,
        written: &[Filter],
        owner: &FieldPath,
    ) -> Result<Option<Arc<Filters>>, Invalid> {
        let mut filters = Filters::default();
        for (index, filter) in written.iter().enumerate() {
            let field = owner.clone().field("filters").index(index);
            self.add_filter(route_id, rule, filter, field, &mut filters)?;
        }
        Ok((!written.is_empty()).then(|| Arc::new(filters)))
    }

    fn add_filter(
        &mut self,
        route_id: u64,
        rule: &gateway::Rule,
        filter: &Filter,
        field: FieldPath,
        filters: &mut Filters,
    ) -> Result<(), Invalid> {
        let at = |name: &str| field.clone().field(name);
        match filter {
            Filter::RequestHeaders(modifier) => {
                filters.request = header_edits(modifier, &at("requestHeaderModifier"))?;
                move_host(filters, at("requestHeaderModifier"))?;
            }
            Filter::ResponseHeaders(modifier) => {
                filters.response = header_edits(modifier, &at("responseHeaderModifier"))?;
            }
            Filter::Redirect(written) => {
                filters.redirect = Some(redirect(written, rule, &at("requestRedirect"))?);
            }
            Filter::Rewrite { hostname, path } => {
                let path = path_edit(path.as_ref(), rule, at("urlRewrite").field("path"))?;
                let set_earlier = filters.rewrite.take().and_then(|earlier| earlier.host);
                filters.rewrite = Some(UrlRewrite { host: hostname.clone().or(set_earlier), path });
            }
            Filter::Mirror { target, port, numerator, denominator } => {
                let field = at("requestMirror").field("backendRef");
                let member =
                    self.member((route_id, false), target, *port, &field, "it gets no copies");
                if member.fault.is_none() {
                    let (numerator, denominator) = (*numerator, *denominator);
                    filters.mirrors.push(MirrorTo { member, numerator, denominator });
                }
            }
            Filter::Cors(cors) => {
                let gateway::Cors { origins, methods, headers, exposed, .. } = cors;
                let (credentials, max_age) = (cors.allows_credentials, cors.max_age);
                let rule = CorsRule::new(origins, methods, headers, exposed, credentials, max_age);
                filters.cors =
                    Some(rule.map_err(|message| Invalid { field: at("cors"), message })?);
            }
            Filter::Extension(target) => {
                let message = format!("a filter of the kind {} is not supported", target.kind);
                self.note_unresolved("InvalidKind", &message);
                return Err(Invalid { field: at("extensionRef"), message });
            }
            Filter::Unknown(kind) => {
                let message = format!("a filter of the type {kind} is not supported");
                return Err(Invalid { field: at("type"), message });
            }
        }
        Ok(())
    }
}

fn header_edits(written: &HeaderModifier, field: &FieldPath) -> Result<HeaderEdits, Invalid> {
    let remove = written.remove.iter().enumerate();
    let remove =
        remove.map(|(index, name)| header_name(name, field.clone().field("remove").index(index)));
    Ok(HeaderEdits {
        set: headers(&written.set, &field.clone().field("set"))?,
        add: headers(&written.add, &field.clone().field("add"))?,
        remove: remove.collect::<Result<_, _>>()?,
    })
}

/// Of several entries with the same name, only the first counts.
fn headers(
    written: &[(Name, Name)],
    field: &FieldPath,
) -> Result<Vec<(HeaderName, HeaderValue)>, Invalid> {
    let mut headers = Vec::<(HeaderName, HeaderValue)>::new();
    for (index, (name, value)) in written.iter().enumerate() {
        let at = |name: &str| field.clone().index(index).field(name);
        let name = header_name(name, at("name"))?;
        let value = HeaderValue::from_bytes(value.trim_matches([' ', '\t']).as_bytes());
        let message = "a header's value cannot hold a line break or another control character";
        let value = value.map_err(|_| Invalid { field: at("value"), message: message.into() })?;
        if headers.iter().all(|(earlier, _)| *earlier != name) {
            headers.push((name, value));
        }
    }
    Ok(headers)
}

fn header_name(text: &str, field: FieldPath) -> Result<HeaderName, Invalid> {
    let message = match text.parse::<HeaderName>() {
        Ok(name) if !is_framing(name.known()) => return Ok(name),
        Ok(_) => format!("`{text}` belongs to one connection, so only the proxy can change it"),
        Err(_) => format!("{text:?} is not a header's name"),
    };
    Err(Invalid { field, message })
}

/// A request has exactly one host, which HTTP/2 does not even send as a header. So setting `Host`
/// is a rewrite, and no other edit of it can be honoured.
fn move_host(filters: &mut Filters, field: FieldPath) -> Result<(), Invalid> {
    let is_host = |name: &HeaderName| name.known() == Some(Known::Host);
    let HeaderEdits { set, add, remove } = &mut filters.request;
    if add.iter().map(|(name, _)| name).chain(&*remove).any(is_host) {
        return Err(Invalid {
            field,
            message: "`Host` can be set, but not added or removed".into(),
        });
    }
    let Some((_, value)) = set.extract_if(.., |(name, _)| is_host(name)).last() else {
        return Ok(());
    };
    let host = value.to_str().ok().filter(|it| !it.contains('@'));
    let Some(host) = host.filter(|it| it.parse::<http::uri::Authority>().is_ok()) else {
        return Err(Invalid { field, message: format!("{value:?} is not a host") });
    };
    filters.rewrite.get_or_insert(UrlRewrite { host: None, path: None }).host = Some(host.into());
    Ok(())
}

fn redirect(
    written: &gateway::Redirect,
    rule: &gateway::Rule,
    field: &FieldPath,
) -> Result<Redirect, Invalid> {
    let unsupported = |name: &str, value: &dyn std::fmt::Display| Invalid {
        field: field.clone().field(name),
        message: format!("`{value}` is not supported in a redirect"),
    };
    let is_https = match written.scheme.as_deref() {
        None => None,
        Some("http") => Some(false),
        Some("https") => Some(true),
        Some(other) => return Err(unsupported("scheme", &other)),
    };
    let status = StatusCode::from_u16(written.status).ok().filter(StatusCode::is_redirection);
    Ok(Redirect {
        is_https,
        host: written.hostname.clone(),
        port: written.port,
        path: path_edit(written.path.as_ref(), rule, field.clone().field("path"))?,
        status: status.ok_or_else(|| unsupported("statusCode", &written.status))?,
    })
}

fn path_edit(
    written: Option<&PathModifier>,
    rule: &gateway::Rule,
    field: FieldPath,
) -> Result<Option<PathEdit>, Invalid> {
    let Some(modifier @ (PathModifier::Full(path) | PathModifier::Prefix(path))) = written else {
        return Ok(None);
    };
    let invalid = |message: &str| Err(Invalid { field, message: message.into() });
    if !path.is_empty() && !path.starts_with('/') {
        return invalid("a path must start with `/`");
    }
    if path.contains(|c: char| c.is_control() || matches!(c, '?' | '#')) {
        return invalid("a path cannot hold `?`, `#` or a control character");
    }
    let prefix = |matched| PathEdit::Prefix { matched, with: path.clone() };
    Ok(Some(match (modifier, &*rule.matches) {
        (PathModifier::Full(_), _) if path.is_empty() => PathEdit::Full("/".into()),
        (PathModifier::Full(_), _) => PathEdit::Full(path.clone()),
        (_, []) => prefix("/".into()),
        (_, [gateway::Match { path: gateway::PathMatch::Prefix(matched), .. }]) => {
            prefix(matched.clone())
        }
        _ => {
            return invalid("`ReplacePrefixMatch` needs exactly one match, of the type PathPrefix");
        }
    }))
}
