//! Snippets, compiled and run. The input is a letter for the kind, a request's target and the
//! snippet, each on a new line.

use std::cell::RefCell;

use http::{HeaderValue, StatusCode};
use lodesman_compile::Router;
use lodesman_http::{Request, Target};
use lodesman_objects::{Change, Severity};

use crate::{fields, site};

thread_local! {
    static ROUTER: RefCell<Router> =
        site::router([site::ingress("neighbour", "neighbour.test", "/", &[])]).into();
}

pub fn check(input: &[u8]) {
    let Some([kind, target, snippet]) = fields(input) else { return };
    let (Ok(snippet), Some(request)) =
        (str::from_utf8(snippet), site::request("app.test", target, &[("cookie", b"a=b")]))
    else {
        return;
    };
    let annotations = match kind {
        b"s" => &[("server-snippet", snippet)][..],
        b"a" => &[("auth-snippet", snippet), ("auth-url", "http://auth.test/")],
        _ => &[("configuration-snippet", snippet)],
    };
    ROUTER.with_borrow_mut(|router| {
        router.apply([Change::Put(site::ingress("app", "app.test", "/", annotations))]);
        is_honoured_or_closes_its_route(router, snippet, &request);
    });
}

fn is_honoured_or_closes_its_route(router: &Router, snippet: &str, request: &Request) {
    let diagnostics = router.diagnostics();
    for diagnostic in &diagnostics {
        assert!(!diagnostic.to_string().contains('\n'), "{diagnostic:?}");
        if let Some((line, column)) = diagnostic.within {
            let line = snippet.split('\n').nth(line as usize - 1).unwrap();
            assert!(column as usize <= line.chars().count() + 1, "{diagnostic}");
        }
    }
    let is_refused = diagnostics.iter().any(|each| each.severity == Severity::Error);
    site::ask(router, request, |_, outcome| match outcome {
        Ok(forward) => {
            assert!(!is_refused, "a snippet that is refused leaves its route open");
            if let Some(target) = forward.target {
                assert!(target.starts_with(b"/"), "{}", target.escape_ascii());
                assert!(Target::parse(&target).is_ok(), "{}", target.escape_ascii());
            }
        }
        Err(reply) => {
            assert!(!reply.status.is_informational(), "{reply:?}");
            assert!(!is_refused || reply.status >= StatusCode::BAD_REQUEST, "{reply:?}");
            assert!(reply.location.is_none_or(|location| HeaderValue::try_from(location).is_ok()));
        }
    });
    let next_door = site::request("neighbour.test", b"/", &[]).unwrap();
    site::ask(router, &next_door, |_, outcome| assert_eq!(outcome.unwrap().target, None));
}
