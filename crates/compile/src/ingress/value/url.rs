//! Parses the URL of an auth server or a mirror.
//!
//! The URL may hold variables, but none that would let a client choose the server.

use std::{net::IpAddr, sync::LazyLock};

use lodesman_route::{
    AddressGuard, Template,
    policy::remote::{RemoteUrl, split_authority},
    template::Variables,
};
use regex::Regex;

use super::{Invalid, expected, one_word};

/// The variables whose values no client can influence.
const FIXED: [&str; 6] =
    ["namespace", "ingress_name", "service_name", "service_port", "server_name", "server_port"];
/// All of these are read as `$host`. Otherwise a client could choose the port.
const HOST: [&str; 3] = ["host", "http_host", "best_http_host"];
/// These end the authority, as in `https://mirror$request_uri`.
const TARGET: [&str; 4] = ["request_uri", "uri", "document_uri", "is_args"];

static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{?(\w+)\}?").ok());

pub(crate) fn remote_url(text: &str, variables: &Variables) -> Result<RemoteUrl, Invalid> {
    let refusal = || expected("a URL that starts with http:// or https://, and a host", text);
    let (is_secure, rest) = match one_word(text)?.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
        _ => return Err(refusal()),
    };
    let rest = rest.split('#').next().unwrap_or(rest);
    let mut end = rest.find(['/', '?']).unwrap_or(rest.len());
    // Three forms of the host and port: as used for the rule's own host, as used for an alias, and
    // with sample values for checking the syntax.
    let (mut forms, mut done) = ([const { String::new() }; 3], 0);
    for found in VARIABLE.iter().flat_map(|pattern| pattern.captures_iter(rest)) {
        let (at, name) = (found.get_match().range(), found[1].to_ascii_lowercase());
        if at.start >= end || TARGET.contains(&&*name) {
            end = end.min(at.start);
            break;
        }
        let own = format!("${{{name}}}");
        let values = match &*name {
            name if HOST.contains(&name) => ["${host}", "${server_name}", "1"],
            name if FIXED.contains(&name) => [&*own, &*own, "1"],
            _ => return Err(format!("with `${name}`, a client could choose the server").into()),
        };
        for (form, value) in forms.iter_mut().zip(values) {
            form.extend([&rest[done..at.start], value]);
        }
        done = at.end;
    }
    let [authority, by_rule, sample] = forms.map(|form| form + &rest[done..end]);
    let (host, _) = split_authority(&sample).ok_or_else(refusal)?;
    let guard = AddressGuard { allows_loopback: true };
    if let Some(cause) = host.parse().ok().and_then(|address: IpAddr| guard.refusal(address)) {
        return Err(cause.to_owned().into());
    }
    let template = |text: &str| Template::parse(text, variables);
    let (path, query) = match rest[end..].split_once('?') {
        Some((path, query)) => (path, Some(template(query)?)),
        None => (&rest[end..], None),
    };
    Ok(RemoteUrl {
        is_secure,
        by_rule: (by_rule != authority).then(|| template(&by_rule)).transpose()?,
        authority: template(&authority)?,
        path: template(path)?,
        query,
    })
}

/// For `check`: `$http_host` in the URL's host is read as `$host`.
pub(crate) fn keeps_no_client_port(url: &str) -> Option<String> {
    let message = "the URL's host is `$host`, where ingress-nginx also takes the client's port";
    url.split('/').nth(2)?.contains("http_host").then(|| message.into())
}

#[cfg(test)]
mod tests {
    use lodesman_route::{Connection, RequestHead, Route, Scope};

    use super::*;

    use crate::ingress::settings::IngressSettings;

    fn filled(url: &str, rule: &str, host: &str) -> Option<String> {
        let request = http::Request::get("/a%20b?c=d").header("host", host).header("x-a", "@b#c d");
        let request = request.body(()).unwrap().into();
        let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
        let request = RequestHead::imagined(&request, &connection, &IngressSettings::default());
        let route = Route::new(None, rule.into(), "/".into(), false, Default::default());
        let scope = Scope { request: &request, route: Some(&route), member: None, visit: None };
        Some(remote_url(url, &Variables::default()).unwrap().fill_in(&scope).ok()?.to_string())
    }

    #[test]
    fn variables_stay_in_their_part_of_the_url() {
        for (url, expected) in [
            ("http://auth", "http://auth:80/"),
            ("https://[2001:db8::1]:8443?a", "https://[2001:db8::1]:8443/?a"),
            ("https://copy$request_uri", "https://copy:443/a%20b?c=d"),
            ("http://auth:81/$http_x_a?p=$uri&q", "http://auth:81/@b%23c%20d?p=/a%20b&q"),
        ] {
            assert_eq!(filled(url, "a.test", "a.test").as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_client_cannot_choose_the_server() {
        for (rule, host, expected) in [
            ("a.test", "A.test:81", Some("https://a.test:443/auth")),
            ("*.a.test", "b.a.test", Some("https://b.a.test:443/auth")),
            ("a.test", "alias.test", Some("https://a.test:443/auth")),
            ("*.a.test", "alias.test", None),
            ("", "any.test", None),
        ] {
            for url in ["https://$host/auth", "https://${http_host}/auth"] {
                assert_eq!(filled(url, rule, host).as_deref(), expected, "{url} for {host}");
            }
        }
    }

    #[test]
    fn unfit_urls_are_refused() {
        let urls = "auth/check ftp://auth http:// http://a:0 http://a:x http://u:p@a http://$ \
                    http://$request_uri http://$http_x_server/ http://a$arg_b http://a/$unknown \
                    http://169.254.0.1/ http://[fe80::1]/ http://[a/ http://a..b/";
        for url in urls.split_whitespace() {
            assert!(remote_url(url, &Variables::default()).is_err(), "{url}");
        }
    }
}
