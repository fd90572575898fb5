//! Makes the parameters that a FastCGI backend gets: the route's own, and one for each header.
//!
//! A client chooses only the names that start with `HTTP_`. Its headers pass the same filter as for
//! an HTTP backend, which drops `Proxy`, so a script never finds `HTTP_PROXY` in its environment.

use http::StatusCode;
use lodesman_http::{Headers, header};
use lodesman_route::{Budget, Escape, Reply};

use crate::request::{RequestContext, headers};

type Parameters = Vec<(Vec<u8>, Vec<u8>)>;

/// `length` is that of the request's body. An error is the answer for the client.
pub(super) fn of(
    context: &RequestContext,
    is_rewritten: bool,
    length: Option<u64>,
) -> Result<Parameters, Reply> {
    let head = context.routed_head();
    let scope = context.scope(&head);
    let length = length.ok_or_else(|| {
        Reply::new(StatusCode::LENGTH_REQUIRED, "FastCGI needs the body's length")
    })?;
    let is_framed = length > 0 || head.headers.contains(&header::CONTENT_LENGTH);
    let length = if is_framed { length.to_string() } else { String::new() };

    let budget = Budget::open();
    let own = context.policy().map_or(&[][..], |policy| &policy.fastcgi.parameters);
    let mut parameters = Parameters::with_capacity(own.len() + 16);
    for parameter in own {
        let value = match &*parameter.name {
            // The backend reads exactly this many bytes, so it must be the length that we send.
            "CONTENT_LENGTH" => length.clone().into_bytes(),
            _ => parameter.value.bytes(&scope, Escape::None),
        };
        // A value that was cut short could name another script. The step limit cuts it here, and
        // NUL would cut it in a backend that is written in C.
        budget.check()?;
        if value.contains(&0) {
            let reason = format!("the FastCGI parameter {} would hold a NUL", parameter.name);
            return Err(Reply::new(StatusCode::BAD_REQUEST, reason));
        }
        if !(value.is_empty() && parameter.is_optional) {
            parameters.push((parameter.name.as_bytes().into(), value));
        }
    }

    let mut sent = Headers::default();
    sent.append(&header::HOST, headers::host(&scope));
    if is_framed {
        sent.append(&header::CONTENT_LENGTH, length);
    }
    headers::to_backend(context, &scope, is_rewritten, &mut sent);
    budget.check()?;
    let is_own = |name: &[u8]| own.iter().any(|it| it.name.as_bytes().eq_ignore_ascii_case(name));
    parameters.extend(of_headers(&sent).into_iter().filter(|(name, _)| !is_own(name)));
    Ok(parameters)
}

/// Turns `X-User` into `HTTP_X_USER`, and joins the lines of one header.
///
/// Other spellings would get the same name, and could replace the value that a guard has seen. So
/// `X_User` counts only if there is no `X-User`. `X.User` never counts, since PHP reads `.` as `_`.
fn of_headers(headers: &Headers) -> Parameters {
    let mut parameters = Parameters::new();
    let convert = |byte: &u8| match byte {
        b'-' | b'_' => Some(b'_'),
        _ => byte.is_ascii_alphanumeric().then(|| byte.to_ascii_uppercase()),
    };
    for has_underscore in [false, true] {
        let settled = parameters.len();
        for header in headers.iter().filter(|it| it.name().contains(&b'_') == has_underscore) {
            let name = b"HTTP_".iter().chain(header.name()).map(convert);
            let Some(name) = name.collect::<Option<Vec<_>>>() else { continue };
            match parameters.iter().position(|(each, _)| *each == name) {
                None => parameters.push((name, header.value().into())),
                Some(index) if index < settled => {}
                Some(index) => {
                    let (_, value) = &mut parameters[index];
                    value.extend(if header.is(&header::COOKIE) { b"; " } else { b", " });
                    value.extend_from_slice(header.value());
                }
            }
        }
    }
    parameters
}
