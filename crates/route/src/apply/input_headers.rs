//! Runs `more_set_input_headers` and `more_clear_input_headers`, which change the request's own
//! headers. Guards, variables and the backend then see the result as if the client had sent it.

use lodesman_http::{Header, HeaderName, Headers, Known, header};

use crate::{
    budget,
    policy::headers::{InputHeader, is_framing},
    request::RequestHead,
    scope::Scope,
};

impl InputHeader {
    /// Returns the request's new headers, and the names that the rules have set. Each rule sees what
    /// those before it have done. It stops early when the budget is spent.
    pub fn apply_all<'r>(
        rules: impl Iterator<Item = &'r Self>,
        scope: &Scope,
    ) -> (Headers, Vec<HeaderName>) {
        let (mut headers, mut set) = (scope.request.headers.clone(), Vec::new());
        for rule in rules {
            if budget::spend(headers.iter().len() + rule.types.len()).is_err() {
                break;
            }
            let request = RequestHead { headers: &headers, ..*scope.request };
            if !rule.holds(&request) {
                continue;
            }
            let value = rule.value.header(&Scope { request: &request, ..*scope });
            headers.retain(|header| !rule.covers(header) || is_kept(header.known(), scope.request));
            if let Some(value) = value.filter(|_| !is_kept(rule.name.known(), scope.request)) {
                headers.append(&rule.name, value);
                set.push(rule.name.clone());
            }
        }
        (headers, set)
    }

    fn holds(&self, request: &RequestHead) -> bool {
        let found = request.headers.get(&header::CONTENT_TYPE);
        (self.types.is_empty() || self.types.iter().any(|each| found == Some(each.as_bytes())))
            && (!self.only_replaces || request.headers.contains(&self.name))
    }

    /// Many backends read `X_User` or `X.User` as `X-User`, so a rule for that covers them too.
    fn covers(&self, header: Header<'_>) -> bool {
        let (sent, wanted) = (header.name(), self.name.as_str().as_bytes());
        let is_same = |(sent, wanted): (&u8, &u8)| {
            sent.eq_ignore_ascii_case(wanted) || *wanted == b'-' && !sent.is_ascii_alphanumeric()
        };
        (sent.len() == wanted.len() || self.is_prefix && sent.len() > wanted.len())
            && sent.iter().zip(wanted).all(is_same)
    }
}

/// Whether no rule may change this header, because the proxy still needs it. nginx has read the
/// host, and what a trusted proxy says of it, before these rules run.
fn is_kept(name: Option<Known>, request: &RequestHead) -> bool {
    use Known::*;
    match name {
        Some(Host) => true,
        Some(XForwardedHost | XForwardedPort | XForwardedProto) => {
            request.provenance.trusts_headers
        }
        // Removing it is how a snippet turns WebSockets off.
        Some(Upgrade) => false,
        name => is_framing(name),
    }
}
