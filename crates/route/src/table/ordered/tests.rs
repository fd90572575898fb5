//! Ordered rules, as `decide`, `choose` and `explain` see them.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    AddressGuard, Backend, BackendProtocol, Connection, Endpoint, Explanation, MatchKind, Outcome,
    Policy, Port, QualifiedName, RouteTable, Source, TrafficSplit, explain, pattern::Case,
    table::Host,
};

/// A route to a ready Service, which has the same name as the route's source.
fn route(name: &str, policy: Policy) -> Route {
    let source = Source { kind: "Test", namespace: "default".into(), name: name.into() };
    let service = QualifiedName { namespace: "default".into(), name: name.into() };
    let pods = vec![Endpoint::Address(([192, 0, 2, 1], 80).into())];
    let backend = Arc::new(Backend::new(service, Port::Number(80), pods));
    let route = Route::new(Some(source), "app.test".into(), "/".into(), false, Arc::new(policy));
    Route { traffic: TrafficSplit::single(route.id, Some(backend)), ..route }
}

fn rule(name: &str, path: PathMatch) -> OrderedRule {
    let route = Arc::new(route(name, Policy::default()));
    OrderedRule { path, method: None, headers: [].into(), query: [].into(), route }
}

fn prefix(name: &str, path: &str) -> OrderedRule {
    rule(name, PathMatch::Prefix(path.into()))
}

fn regex(source: &str) -> Pattern {
    Pattern::new(source, Case::Sensitive).unwrap()
}

/// `line` is a method and a target, as in `GET /a`.
fn ask(rules: &[OrderedRule], line: &str, headers: &[(&str, &str)]) -> Explanation {
    let mut table = RouteTable::empty(AddressGuard::default());
    table.set_host(&"app.test".into(), Some(Arc::new(Host::ordered(rules.into()))));
    let (method, target) = line.split_once(' ').unwrap();
    let request = http::Request::builder().method(method).uri(target).header("host", "app.test");
    let request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
    let request = request.body(()).unwrap().into();
    let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
    explain(&table, &RequestHead::imagined(&request, &connection, &table.settings))
}

/// The Service that gets the request, or else the status.
fn outcome(rules: &[OrderedRule], line: &str, headers: &[(&str, &str)]) -> String {
    let explanation = ask(rules, line, headers);
    match explanation.outcome {
        Outcome::Forward { .. } => explanation.shares[0].service.name.to_string(),
        Outcome::Reply { status, .. } => status.to_string(),
    }
}

#[test]
fn the_first_match_wins_even_if_a_later_one_is_longer() {
    assert_eq!(outcome(&[prefix("short", "/"), prefix("long", "/a")], "GET /a", &[]), "short");
    assert_eq!(outcome(&[prefix("long", "/a"), prefix("short", "/")], "GET /a", &[]), "long");
}

#[test]
fn paths_match_in_their_exact_case_and_by_whole_segments() {
    let rules = [
        rule("exact", PathMatch::Exact("/one".into())),
        prefix("prefix", "/two/"),
        rule("regex", PathMatch::Regex(regex("^/v[0-9]+$"))),
    ];
    for (line, expected) in [
        ("GET /one", "exact"),
        ("GET /one/", "404"),
        ("GET /ONE", "404"),
        ("GET /two", "prefix"),
        ("GET /two/x", "prefix"),
        ("GET /x/../two/", "prefix"),
        ("GET /twofold", "404"),
        ("GET /v12", "regex"),
        ("GET /v12/x", "404"),
    ] {
        assert_eq!(outcome(&rules, line, &[]), expected, "{line}");
    }
}

fn strict_rule() -> OrderedRule {
    OrderedRule {
        method: Some(Method::POST),
        headers: [(HeaderName::from_static("x-ring"), ValueMatch::Regex(regex("^(a|)$")))].into(),
        query: [("q".into(), ValueMatch::Exact("b c".into()))].into(),
        ..prefix("strict", "/a")
    }
}

#[test]
fn every_condition_must_hold_and_explain_names_the_one_that_failed() {
    let (rules, ring) = ([strict_rule(), prefix("rest", "/")], &[("x-ring", "a")][..]);
    assert_eq!(outcome(&rules, "POST /a?q=b%20c&q=d", ring), "strict");
    for (line, headers, reason) in [
        ("POST /b?q=b%20c", ring, "the path does not match"),
        ("GET /a?q=b%20c", ring, "the method is not POST"),
        ("POST /a?q=b%20c", &[("x-ring", "b")], "the header x-ring does not match"),
        // The expression would match an empty value, but a missing header is not one.
        ("POST /a?q=b%20c", &[], "the header x-ring does not match"),
        ("POST /a?Q=b%20c", ring, "the query parameter q does not match"),
        ("POST /a?q=d&q=b%20c", ring, "the query parameter q does not match"),
    ] {
        assert_eq!(outcome(&rules, line, headers), "rest", "{line}");
        assert_eq!(ask(&rules, line, headers).candidates[0].reason, reason, "{line}");
    }
}

#[test]
fn explain_shows_the_rule_that_matched_of_those_that_share_a_route() {
    let first = prefix("app", "/a");
    let second = OrderedRule { path: PathMatch::Exact("/b".into()), ..first.clone() };
    let explanation = ask(&[first, second, prefix("rest", "/")], "GET /b", &[]);
    let winner = explanation.route.unwrap();
    assert_eq!((&*winner.path, winner.path_type), ("/b", MatchKind::Exact));
    let reasons: Vec<_> = explanation.candidates.iter().map(|each| &*each.reason).collect();
    assert_eq!(reasons, ["the path does not match", "an earlier rule matches"]);
}

#[test]
fn a_closed_route_is_reached_by_no_spelling_and_hands_nothing_to_the_next_rule() {
    let mut policy = Policy { closed_by: Some("a filter".into()), ..Policy::default() };
    policy.add_guard("a filter");
    let closed = OrderedRule { route: Arc::new(route("admin", policy)), ..prefix("", "/admin") };
    let rules = [closed, prefix("rest", "/")];
    assert_eq!(outcome(&rules, "GET /admin", &[]), "503");
    assert_eq!(outcome(&rules, "GET /admin/../x", &[]), "400");
}

#[test]
fn a_search_that_is_given_up_does_not_fall_through() {
    let rules = [rule("slow", PathMatch::Regex(regex(r"^/((?=a)a+)+\1b"))), prefix("rest", "/")];
    assert_eq!(outcome(&rules, &format!("GET /{}", "a".repeat(64)), &[]), "500");
}

#[test]
fn the_chosen_backend_decides_the_protocol() {
    let mut mixed = route("plain", Policy::default());
    let mut grpc = route("grpc", Policy::default()).traffic.members[0].clone();
    grpc.protocol = BackendProtocol::Grpcs;
    mixed.traffic.members = [mixed.traffic.members[0].clone(), grpc].into();
    for (member, expected) in [(0, "HTTP"), (1, "GRPCS")] {
        mixed.traffic.otherwise = crate::split::Draw::only(&mixed.traffic.members, member);
        let rules = [OrderedRule { route: Arc::new(mixed.clone()), ..prefix("", "/") }];
        let outcome = ask(&rules, "GET /", &[]).outcome;
        assert!(matches!(outcome, Outcome::Forward { protocol, .. } if protocol == expected));
    }
}

#[test]
fn an_escape_in_a_rule_matches_every_spelling_of_its_byte_and_is_decoded_once() {
    let rules = [
        rule("space", PathMatch::Exact("/a%20b".into())),
        prefix("binary", "/%ff"),
        prefix("percent", "/%2541"),
        prefix("letter", "/A"),
    ];
    for (line, expected) in [
        ("GET /%61%20b", "space"),
        ("GET /a%2520b", "404"),
        ("GET /%FF/x", "binary"),
        ("GET /%2541", "percent"),
        ("GET /%41", "letter"),
    ] {
        assert_eq!(outcome(&rules, line, &[]), expected, "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_index_finds_the_same_rule_as_trying_each(
        written in prop::collection::vec((0..9, "(/(a|b|ab|%61)){0,3}/?", any::<bool>()), 5..40),
        paths in prop::collection::vec("(/(a|b|ab)){1,4}/?|/", 10),
    ) {
        let base = prefix("app", "/");
        let rules: Vec<_> = written.iter().map(|(kind, path, needs_post)| OrderedRule {
            path: match kind {
                0 => PathMatch::Regex(regex(&format!("{path}$"))),
                1..4 => PathMatch::Exact(path.as_str().into()),
                _ => PathMatch::Prefix(path.as_str().into()),
            },
            method: needs_post.then_some(Method::POST),
            ..base.clone()
        }).collect();
        let index = PathIndex::of(&rules).unwrap();
        let request = http::Request::get("/").body(()).unwrap().into();
        let connection = Connection::new(([127, 0, 0, 1], 0).into(), 80, false);
        let settings = crate::Settings::default();
        let request = RequestHead::imagined(&request, &connection, &settings);
        for path in paths {
            let find = |index| {
                first_match(&rules, index, &request, path.as_bytes()).unwrap().map(std::ptr::from_ref)
            };
            prop_assert_eq!(find(Some(&*index)), find(None), "{}", path);
        }
    }
}
