//! Refuses a request whose head is too large, or so ambiguous that a backend could read it
//! differently than we do. The codecs have checked its syntax and framing already.

use http::{StatusCode, Version};
use lodesman_http::{Known, Malformed, Request};
use lodesman_route::settings::requests::HeadLimits;

use crate::request::RequestContext;

/// The most bytes of `Connection` headers. Every other header's name is searched for in them, so a
/// long one would be costly.
const CONNECTION_LIMIT: usize = 1 << 10;

/// An error is the status to answer with. The context then has the cause, for the log.
#[inline]
pub(super) fn head(context: &mut RequestContext) -> Result<(), StatusCode> {
    if context.malformed.is_none() {
        match measure(&context.head, context.settings.head_limits) {
            Ok(length) => context.received = length as u64,
            Err(cause) => context.malformed = Some(cause),
        }
    }
    context.malformed.map_or(Ok(()), |cause| Err(cause.status()))
}

/// Checks the head, and returns the length that it would have in HTTP/1.1.
fn measure(head: &Request, limits: HeadLimits) -> Result<usize, Malformed> {
    let target = head.target.path_and_query().len();
    let mut length = head.method.as_str().len() + target + "  HTTP/1.1\r\n".len();
    let (longest_line, largest_head) = (limits.line(), limits.head());
    if length > longest_line {
        return Err(Malformed::LongFirstLine);
    }
    let (mut seen, mut options) = (0u64, 0);
    let bit = |name: Known| 1 << name as u8;
    for header in head.headers.iter() {
        let line = header.line_length();
        length += line;
        if line > longest_line || length > largest_head {
            return Err(Malformed::LargeHeaders);
        }
        let Some(name) = header.known() else { continue };
        let is_repeated = seen & bit(name) != 0;
        seen |= bit(name);
        match name {
            Known::Host if is_repeated || header.value().is_empty() => return Err(Malformed::Host),
            Known::Connection if options + line > CONNECTION_LIMIT => {
                return Err(Malformed::ConnectionOptions);
            }
            Known::Connection => options += line,
            _ if is_repeated && comes_once(name) => return Err(Malformed::RepeatedHeader),
            _ => {}
        }
    }
    let needs_host = match head.version {
        Version::HTTP_11 => true,
        Version::HTTP_2 => head.target.authority().is_none(),
        _ => false,
    };
    match needs_host && seen & bit(Known::Host) == 0 {
        true => Err(Malformed::Host),
        false => Ok(length + 2),
    }
}

/// The headers that nginx refuses to take twice. With two `Authorization` lines, for one, a guard
/// could check the first while the backend believes the second.
fn comes_once(name: Known) -> bool {
    use Known::*;
    matches!(
        name,
        Authorization
            | ProxyAuthorization
            | ContentRange
            | Expect
            | IfMatch
            | IfModifiedSince
            | IfNoneMatch
            | IfRange
            | IfUnmodifiedSince
    )
}
