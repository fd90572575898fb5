//! Runs Gateway API's filters on one request: first the route's, and then the chosen member's.
//!
//! `decide` calls [`answer`] once a rule has matched, and `choose` calls [`answer_for_member`]. The
//! proxy applies what concerns headers, through the methods that this module gives a [`Scope`].

use http::StatusCode;
use lodesman_http::Headers;
use percent_encoding::{percent_decode, percent_encode};

use crate::{
    path::{self, URL_ESCAPES, spelling},
    policy::filters::{CorsRule, Filters, PathEdit, Redirect},
    reply::{Cause, Reply},
    request::RequestHead,
    scope::Scope,
    split::Member,
    table::route::Route,
    visit::Visit,
};

/// The rule's own answer to the request, or else a visit if the backend is to get another path than
/// the client sent. `path` is the normalised path that the rule has matched.
#[inline]
pub(crate) fn answer(
    route: &Route,
    request: &RequestHead,
    path: &[u8],
) -> Result<Option<Box<Visit>>, Reply> {
    let (policy, raw) = (&route.policy, request.target.path());
    // Normalising only ever shortens a path, so one of the same length is unchanged.
    let is_plain = raw.len() == path.len() && memchr::memchr2(b';', b'\\', raw).is_none();
    if is_plain && policy.fault.is_none() && policy.filters.is_none() {
        return Ok(None);
    }
    if let Some(fault) = &policy.fault {
        return Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, fault.to_string())
            .because(Cause::InvalidRoute));
    }
    // We find no `..` in `/a/..;/b`, `/a/..\b` or `/a/%252e%252e/b`, but some servers do.
    if !is_plain && path::climbs(&percent_decode(path).collect::<Vec<_>>()) {
        let reason = "a backend could read a `..` in the path, and so leave the rule's prefix";
        return Err(Reply::new(StatusCode::BAD_REQUEST, reason).because(Cause::AmbiguousPath));
    }
    if let Some(filters) = &policy.filters {
        filters.answer(request)?;
        if let Some(edit) = filters.path_edit() {
            return Ok(Some(Visit::spelt(edit.apply(raw))));
        }
    }
    let is_changed = !is_plain && spelling::without_dots(raw).len() != raw.len();
    Ok(is_changed.then(|| Visit::spelt(spelling::canonical(raw))))
}

/// The visit for a path with `//` or `%2F`, if it needs one. Such a path usually passes as it is,
/// since some applications depend on it. But if a backend that takes it literally would read a path
/// that `leads_elsewhere`, it gets the segments that were matched.
#[inline]
pub(crate) fn disambiguate(
    request: &RequestHead,
    path: &[u8],
    leads_elsewhere: impl FnOnce(&[u8]) -> bool,
) -> Option<Box<Visit>> {
    let raw = Some(request.target.path()).filter(|raw| raw.len() != path.len())?;
    leads_elsewhere(&spelling::literal(raw)?).then(|| Visit::spelt(spelling::canonical(raw)))
}

/// The member's own answer to its share of the requests, or else the path and query that it gets, if
/// it rewrites them. Its rewrite of the path replaces the route's.
pub(crate) fn answer_for_member(
    member: &Member,
    request: &RequestHead,
) -> Result<Option<Vec<u8>>, Reply> {
    if let Some(fault) = &member.fault {
        return Err(Reply::new(StatusCode::INTERNAL_SERVER_ERROR, fault.to_string())
            .because(Cause::InvalidRoute));
    }
    let Some(filters) = &member.filters else { return Ok(None) };
    filters.answer(request)?;
    let visit = filters.path_edit().map(|edit| Visit::spelt(edit.apply(request.target.path())));
    Ok(visit.and_then(|visit| visit.target(request.target.query())))
}

impl Filters {
    /// A preflight is answered before any redirect, since browsers do not follow one for it.
    fn answer(&self, request: &RequestHead) -> Result<(), Reply> {
        if self.cors.is_some() && CorsRule::is_preflight(request) {
            return Err(Reply::new(
                StatusCode::NO_CONTENT,
                "the CORS filter answers the preflight",
            )
            .because(Cause::Preflight));
        }
        let Some(redirect) = &self.redirect else { return Ok(()) };
        let reply = Reply::new(redirect.status, "a RequestRedirect filter answers");
        Err(Reply { location: Some(redirect.location(request)), ..reply })
    }

    fn path_edit(&self) -> Option<&PathEdit> {
        self.rewrite.as_ref()?.path.as_ref()
    }
}

impl Redirect {
    fn location(&self, request: &RequestHead) -> String {
        let raw = request.target.path();
        let mut target = match &self.path {
            Some(edit) => edit.apply(raw),
            None => spelling::without_dots(raw).into_owned(),
        };
        // Browsers read `\` as `/`, so it must not stand bare in the path.
        target = percent_encode(&target, URL_ESCAPES).to_string().into_bytes();
        if let Some(query) = request.target.query() {
            target.extend([b"?", query].into_iter().flatten());
        }
        let target = lodesman_http::url_text(&target);
        let host = self.host.as_deref().map(Into::into).or_else(|| request.host());
        let Some(host) = host.filter(|host| !host.is_empty()) else { return target.into_owned() };

        let came_secure = request.public_scheme().eq_ignore_ascii_case("https");
        let (scheme, usual_port) =
            if self.is_https.unwrap_or(came_secure) { ("https", 443) } else { ("http", 80) };
        // If a load balancer has ended TLS, the listener's port is not the one that clients use.
        let keeps_port = self.is_https.is_none() && came_secure == request.connection.is_secure;
        match self.port.or(keeps_port.then(|| request.connection.public_port())) {
            Some(port) if port != usual_port => format!("{scheme}://{host}:{port}{target}"),
            _ => format!("{scheme}://{host}{target}"),
        }
    }
}

impl<'a> Scope<'a> {
    /// The route's filters, and then the member's.
    #[inline]
    pub fn filters(&self) -> impl DoubleEndedIterator<Item = &'a Filters> + Clone + use<'a> {
        let of_route = self.route.and_then(|route| route.policy.filters.as_deref());
        of_route.into_iter().chain(self.member.and_then(|member| member.filters.as_deref()))
    }

    /// The `Host` that a rewrite gives the backend.
    #[inline]
    pub fn rewritten_host(&self) -> Option<&'a str> {
        self.filters().rev().find_map(|filters| filters.rewrite.as_ref()?.host.as_deref())
    }

    /// The path and query that the route's own rules give the backend, unless they are the client's.
    pub fn rewritten_target(&self) -> Option<Vec<u8>> {
        self.visit?.target(self.request.target.query())
    }

    /// Applies the filters to a response, be it the backend's or the proxy's own.
    pub fn filter_response(&self, headers: &mut Headers) {
        for filters in self.filters() {
            filters.cors.iter().for_each(|cors| cors.decorate(self.request, headers));
            filters.response.apply_to_response(headers);
        }
    }
}
