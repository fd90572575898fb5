use http::Request;
use lodesman_route::{Connection, Outcome, RequestHead, explain};

use crate::world::{World, ingress};

#[test]
fn an_explanation_names_preflights_twins_and_the_maker_of_an_error_page() {
    let annotations = [
        ("enable-cors", "true"),
        ("from-to-www-redirect", "true"),
        ("server-alias", "alias.test"),
        ("allowlist-source-range", "192.0.2.1"),
        ("custom-http-errors", "403"),
        ("default-backend", "spare"),
    ];
    let table = World::new([ingress("app", &["/ old"], &annotations)]).router.table();
    let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
    for (method, url, expected, words) in [
        ("OPTIONS", "http://app.test/", 204, "`enable-cors`"),
        ("GET", "http://www.app.test/", 308, "`from-to-www-redirect`"),
        ("GET", "http://alias.test/", 403, "default/spare makes the page"),
    ] {
        let request = Request::builder().method(method).uri(url).body(()).unwrap().into();
        let head = RequestHead::imagined(&request, &connection, &table.settings);
        let outcome = explain(&table, &head).outcome;
        assert!(
            matches!(&outcome, Outcome::Reply { status, reason, .. } if *status == expected && reason.contains(words)),
            "{method} {url}: {outcome:?}"
        );
    }
}
