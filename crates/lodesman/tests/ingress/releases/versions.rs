//! Tests how a version is chosen, beyond the scenarios in `tests/cases`.

use lodesman_testkit::{Backend, Ingress, Protocol, Request, Service, eventually_equals};

use crate::{counts, in_front_of, lodesman, release, tally};

#[tokio::test]
async fn a_release_goes_from_a_rule_through_a_split_to_the_cut_over_and_back() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let staff_only = release("").annotation("service-match", r#"new: cookie("ring", "staff")"#);
    let proxy = lodesman().with(&old).with(&new).with(&staff_only).start().await;
    let (anyone, staff) =
        (Request::get("/"), Request::get("/").header("Cookie", "a=b; ring=staff"));
    assert_eq!(tally(&proxy, &anyone, 20).await, counts([("old", 20)]));
    assert_eq!(tally(&proxy, &staff, 20).await, counts([("new", 20)]));

    proxy.apply(&release("new: 20, old: 80"));
    proxy.eventually_answers(&anyone, "new").await;
    // The wait left a cycle part-dealt, with its one `new` card gone.
    let split = tally(&proxy, &anyone, 100).await;
    assert!((19..=20).contains(&split["new"]) && split["new"] + split["old"] == 100, "{split:?}");

    for (weights, winner) in [("new: 100, old: 0", "new"), ("new: 0, old: 100", "old")] {
        proxy.apply(&release(weights));
        let all = async || tally(&proxy, &staff, 20).await;
        eventually_equals(weights, counts([(winner, 20)]), all).await;
    }
}

#[tokio::test]
async fn a_cookie_beats_a_header_which_beats_a_query_in_either_protocol() {
    let backends = ["base", "query", "header", "cookie"].map(Backend::echo);
    let rules =
        "query: query(\"v\", \"1\")\nheader: header(\"x-v\", \"1\")\ncookie: cookie(\"v\", \"1\")";
    let mut ingress = Ingress::new("app").annotation("service-match", rules);
    let mut builder = lodesman();
    for backend in &backends {
        (ingress, builder) = (ingress.prefix("/", backend.name()), builder.with(backend));
    }
    let proxy = builder.with(&ingress).start().await;
    let query = Request::get("/?v=1");
    let header = query.clone().header("X-V", "1");
    let cookie = header.clone().header("Cookie", "other=2").header("Cookie", "v=1");
    let requests = [Request::get("/?v=2"), query, header, cookie];
    for protocol in Protocol::ALL {
        let mut client = proxy.tls_client(protocol).await;
        for (request, backend) in requests.iter().zip(&backends) {
            assert_eq!(client.send(request).await.outcome(), backend.name(), "{protocol:?}");
        }
    }
}

#[tokio::test]
async fn rules_and_variables_read_a_header_with_underscores_once_those_are_enabled() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let ingress = (release("").annotation("service-match", r#"new: header("user_id", "7")"#))
        .annotation("upstream-vhost", "user$http_user_id");
    for (is_enabled, expected) in [("true", ("new", "user7")), ("false", ("old", "user"))] {
        let builder = lodesman().with(&old).with(&new).with(&ingress);
        let proxy = builder.setting("enable-underscores-in-headers", is_enabled).start().await;
        let echo = proxy.send(&Request::get("/").header("User_ID", "7")).await.echo();
        assert_eq!((&*echo.service, echo.host.as_deref().unwrap()), expected);
        let both = Request::get("/").header("user_id", "8").header("user-id", "7");
        assert_eq!(proxy.send(&both).await.outcome(), "new");
    }
}

#[tokio::test]
async fn a_client_that_alternates_page_and_asset_is_not_locked_to_a_version() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let proxy = lodesman().with(&old).with(&new).with(&release("new: 1, old: 1")).start().await;
    let mut client = proxy.client().await;
    let mut pages = Vec::new();
    for _ in 0..64 {
        let page = client.send(&Request::get("/page")).await.outcome();
        assert_ne!(client.send(&Request::get("/asset")).await.outcome(), page, "an uneven cycle");
        pages.push(page);
    }
    assert!(pages.iter().any(|page| *page != pages[0]), "every page came from {}", pages[0]);
}

#[tokio::test]
async fn a_broken_edit_keeps_the_last_good_weights_and_is_reported() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    // `/edited` has a route from the start, so that waiting for the edit takes no card off the deck.
    let first = release("new: 1, old: 3").prefix("/edited", "old");
    let proxy = lodesman().with(&old).with(&new).with(&first).start().await;
    proxy.apply(&release("new: lots, old: 0").prefix("/edited", "missing"));
    proxy.eventually_answers(&Request::get("/edited"), "503").await;
    proxy.eventually_reports("service-weight").await;
    assert_eq!(tally(&proxy, &Request::get("/"), 40).await, counts([("new", 10), ("old", 30)]));
}

#[tokio::test]
async fn a_misspelt_name_releases_nothing_while_running_or_after_a_restart() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let edited = |ingress: Ingress| ingress.prefix("/edited", "missing");
    let gate = r#"New: cookie("ring", "staff")"#;
    for (typo, after_restart) in [
        (release("nwe: 0, old: 100"), counts([("old", 40)])),
        (release("New: 5, old: 95"), counts([("new", 2), ("old", 38)])),
        (release("new: 1, old: 1").annotation("service-match", gate), counts([("old", 40)])),
    ] {
        let (builder, typo) = (|| lodesman().with(&old).with(&new), edited(typo));
        let good = release("new: 1, old: 3").prefix("/edited", "old");
        let running = builder().with(&good).start().await;
        running.apply(&typo);
        running.eventually_answers(&Request::get("/edited"), "503").await;
        running.eventually_reports("did you mean `new`?").await;
        let last_good = counts([("new", 10), ("old", 30)]);
        assert_eq!(tally(&running, &Request::get("/"), 40).await, last_good);

        let restarted = builder().with(&typo).start().await;
        assert_eq!(tally(&restarted, &Request::get("/"), 40).await, after_restart);
    }
}

#[tokio::test]
async fn the_primary_serves_until_a_canary_with_all_the_weight_is_ready() {
    let (app, new) = (Backend::echo("app"), Backend::echo("new"));
    let canary = Ingress::to("new").annotation("canary", "true").annotation("canary-weight", "100");
    let starting = Service::new("new").unready_endpoint(new.address());
    let proxy = in_front_of(&app).with(&starting).with(&canary).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 20).await, counts([("app", 20)]));
    proxy.apply(&Service::new("new").endpoint(new.address()));
    proxy.eventually_answers(&Request::get("/"), "new").await;
}

#[tokio::test]
async fn a_canary_from_another_namespace_needs_allow_cross_namespace_resources() {
    let (app, foreign) = (Backend::echo("app"), Backend::echo("foreign"));
    let service = Service::new("foreign").namespace("other").endpoint(foreign.address());
    let canary = Ingress::to("foreign")
        .namespace("other")
        .annotation("canary", "true")
        .annotation("canary-weight", "100");
    let builder = || in_front_of(&app).with(&service).with(&canary);
    assert_eq!(builder().start().await.get("/").await.outcome(), "app");
    let allowing = builder().setting("allow-cross-namespace-resources", "true").start().await;
    assert_eq!(allowing.get("/").await.outcome(), "foreign");
}
