//! Tests cookie affinity: that a client stays with its pod and version, and what the cookie holds.

use std::collections::BTreeSet;

use lodesman_testkit::{Backend, Ingress, Lodesman, Port, Protocol, Request, Service, eventually};

use crate::{
    backends::balancing::{on_host, pods, service},
    counts, lodesman, release, tally,
};

#[tokio::test]
async fn a_cookie_leads_to_its_pod_on_every_replica_and_is_set_once() {
    let pods = pods::<3>();
    for mode in ["balanced", "persistent"] {
        let ingress = sticky(Ingress::to("app")).annotation("affinity-mode", mode);
        let start = || lodesman().with(&service(&pods)).with(&ingress).start();
        let (proxy, other) = tokio::join!(start(), start());
        let sessions = sessions(&proxy, 60).await;
        assert_eq!(sessions.iter().map(|(pod, _)| pod).collect::<BTreeSet<_>>().len(), 3);
        for (pod, cookie) in &sessions {
            for replica in [&proxy, &other] {
                assert_eq!(visit(replica, with(cookie)).await, (pod.clone(), None), "{mode}");
            }
        }
    }
}

#[tokio::test]
async fn a_new_pod_takes_sessions_only_when_balanced_and_a_lost_pod_moves_only_its_own() {
    let pods = pods::<3>();
    for mode in ["balanced", "persistent"] {
        let ingress = sticky(Ingress::to("app")).annotation("affinity-mode", mode);
        let start = |pods| lodesman().with(&service(pods)).with(&ingress).start();
        let (proxy, grown, shrunk) =
            tokio::join!(start(&pods[..2]), start(&pods), start(&pods[..1]));
        let mut moved = BTreeSet::new();
        for (pod, cookie) in sessions(&proxy, 50).await {
            moved.extend(Some(visit(&grown, with(&cookie)).await.0).filter(|now| *now != pod));
            let (now, renewed) = visit(&shrunk, with(&cookie)).await;
            assert_eq!((&*now, renewed.is_some()), ("pod0", mode == "persistent" && pod != now));
        }
        assert_eq!(Vec::from_iter(moved), ["pod2"][..usize::from(mode == "balanced")]);
    }
}

#[tokio::test]
async fn a_failing_pod_keeps_its_sessions_unless_they_change_on_failure() {
    // No other test may take the lost pod's port.
    let port = Port::reserve();
    let (kept, lost) = (Backend::echo("pod0"), Backend::named("pod1").port(port.number()).echo());
    let both = Service::new("app").endpoint(kept.address()).endpoint(lost.address());
    let changing =
        sticky(on_host("changing")).annotation("session-cookie-change-on-failure", "true");
    let proxy =
        lodesman().with(&both).with(&sticky(Ingress::to("app"))).with(&changing).start().await;
    let sessions = sessions(&proxy, 40).await;
    let (_, cookie) = sessions.iter().find(|(pod, _)| pod == "pod1").unwrap();
    drop(lost);
    eventually("the pod fails", async || proxy.send(&with(cookie)).await.status == 502).await;
    let (pod, renewed) = visit(&proxy, with(cookie).host("changing")).await;
    assert_eq!(pod, "pod0");
    assert_eq!(visit(&proxy, with(&renewed.unwrap())).await, (pod, None));
}

#[tokio::test]
async fn a_new_session_is_pinned_to_the_pod_that_answered() {
    let (closed, up) = (Port::reserve(), Backend::echo("up"));
    let service = Service::new("app").endpoint(closed.address()).endpoint(up.address());
    let proxy = lodesman().with(&service).with(&sticky(Ingress::to("app"))).start().await;
    for (_, cookie) in sessions(&proxy, 20).await {
        assert_eq!(visit(&proxy, with(&cookie)).await, ("up".into(), None));
    }
}

#[tokio::test]
async fn the_cookie_has_the_attributes_that_are_asked_for() {
    let cases = [
        ("name", "route", "route=; Path=/; HttpOnly"),
        ("path", "/shop", "INGRESSCOOKIE=; Path=/shop; HttpOnly"),
        ("domain", ".example.com", "INGRESSCOOKIE=; Domain=.example.com; Path=/; HttpOnly"),
        ("max-age", "172800", "INGRESSCOOKIE=; Max-Age=172800; Path=/; HttpOnly"),
        ("secure", "true", "INGRESSCOOKIE=; Path=/; Secure; HttpOnly"),
        ("samesite", "strict", "INGRESSCOOKIE=; Path=/; HttpOnly; SameSite=Strict"),
    ];
    let app = Backend::echo("app");
    let set =
        |name, value| sticky(on_host(name)).annotation(&format!("session-cookie-{name}"), value);
    let spares = set("conditional-samesite-none", "true").host("spares");
    let paths = Ingress::new("paths").prefix("/a", "app").prefix("/b(/|$)(.*)", "app");
    let builder = (lodesman().with(&app).with(&set("expires", "3600")))
        .with(&spares.annotation("session-cookie-samesite", "None"))
        .with(&sticky(paths).annotation("use-regex", "true"));
    let proxy = cases.iter().fold(builder, |all, (name, value, _)| all.with(&set(name, value)));
    let proxy = proxy.start().await;
    let line = async |request: Request| {
        let line = proxy.send(&request).await.header("set-cookie").unwrap();
        format!("{}{}", &line[..=line.find('=').unwrap()], &line[line.find(';').unwrap()..])
    };
    for (host, _, expected) in cases {
        assert_eq!(line(Request::get("/").host(host)).await, expected);
    }
    assert_eq!(line(Request::get("/a/x")).await, "INGRESSCOOKIE=; Path=/a; HttpOnly");
    assert_eq!(line(Request::get("/b/x")).await, "INGRESSCOOKIE=; Path=/; HttpOnly");
    let secure = proxy.tls_client(Protocol::Http2).await.send(&Request::get("/a")).await;
    assert!(secure.header("set-cookie").unwrap().ends_with("; Secure; HttpOnly"));

    for (agent, has_it) in
        [("Chrome/66.0.1", false), ("CPU iPhone OS 12_1", false), ("Chrome/140.0", true)]
    {
        let line = line(Request::get("/").host("spares").header("User-Agent", agent)).await;
        assert_eq!(line.ends_with("; SameSite=None"), has_it, "{agent}");
    }
    let before = jiff::Timestamp::now().as_second();
    let line = line(Request::get("/").host("expires")).await;
    let date = line.split("; ").find_map(|part| part.strip_prefix("Expires=")).unwrap();
    let set_at = jiff::fmt::rfc2822::parse(date).unwrap().timestamp().as_second() - 3600;
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&set_at), "{line}");
}

#[tokio::test]
async fn a_foreign_cookie_is_replaced_but_one_of_ingress_nginx_is_kept_for_the_way_back() {
    let pods = pods::<3>();
    let proxy = lodesman().with(&service(&pods)).with(&sticky(Ingress::to("app"))).start().await;
    for value in ["", "v2.1.2", "v1.zz", "v1.1.", "é|\"", &"a|".repeat(2000), &"a".repeat(4000)] {
        let (_, renewed) = visit(&proxy, with(&format!("INGRESSCOOKIE={value}"))).await;
        let renewed = renewed.unwrap();
        assert!(renewed.len() < 64, "{renewed}");
        assert_eq!(visit(&proxy, with(&renewed)).await.1, None);
    }
    let old = "INGRESSCOOKIE=1700000000.123.45.678901|0123456789abcdef0123456789abcdef";
    let (pod, renewed) = visit(&proxy, with(old)).await;
    assert_eq!(tally(&proxy, &with(old), 6).await, counts([(&*pod, 6)]));
    let renewed = renewed.unwrap();
    assert!(renewed.starts_with(&format!("{old}|v1.")), "{renewed}");
    assert_eq!(visit(&proxy, with(&renewed)).await, (pod, None));
}

#[tokio::test]
async fn the_pin_holds_a_version_until_it_is_void_or_a_rule_beats_it() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let on = |host, weights| {
        let ingress = Ingress::new(host).host(host).prefix("/", "old").prefix("/", "new");
        sticky(ingress).annotation("service-weight", weights)
    };
    let rule = r#"new: header("x-staff", "yes")"#;
    let proxy = (lodesman().with(&old).with(&new).with(&sticky(release("new: 50, old: 50"))))
        .with(&on("zero", "new: 0, old: 100"))
        .with(&on("gated", "new: 50, old: 50").annotation("service-match", rule))
        .with(&on("ruled", "").annotation("service-match", rule))
        .start()
        .await;
    let mut sessions = sessions(&proxy, 2).await;
    sessions.sort();
    let [(_, on_new), (_, on_old)] = &sessions[..] else { panic!() };
    for (cookie, host, staff, expected) in [
        (on_new, "app.example.com", "no", "new"),
        (on_old, "app.example.com", "no", "old"),
        (on_new, "zero", "no", "old"),
        (on_new, "gated", "no", "old"),
        (on_new, "gated", "yes", "new"),
        (on_old, "ruled", "yes", "new"),
    ] {
        let request = with(cookie).host(host).header("x-staff", staff);
        assert_eq!(tally(&proxy, &request, 6).await, counts([(expected, 6)]), "{host} {staff}");
    }
    let moved = visit(&proxy, with(on_new).host("zero")).await.1.unwrap();
    assert_eq!(tally(&proxy, &with(&moved), 6).await, counts([("old", 6)]));
    proxy.apply(&Service::new("new"));
    proxy.eventually_answers(&with(on_new), "old").await;
}

#[tokio::test]
async fn routes_that_share_a_cookie_keep_each_others_pins() {
    let [old, new, api] = ["old", "new", "api"].map(Backend::echo);
    let ingress = sticky(release("new: 50, old: 50").prefix("/api", "api").prefix("/v1", "old"))
        .annotation("session-cookie-path", "/");
    let proxy = lodesman().with(&old).with(&new).with(&api).with(&ingress).start().await;
    for (version, mut cookie) in sessions(&proxy, 2).await {
        for path in ["/api", "/v1"] {
            let request = Request::get(path).header("Cookie", &cookie);
            cookie = visit(&proxy, request).await.1.unwrap_or(cookie);
        }
        for (path, expected) in [("/", &*version), ("/", &version), ("/api", "api"), ("/v1", "old")]
        {
            let request = Request::get(path).header("Cookie", &cookie);
            assert_eq!(visit(&proxy, request).await, (expected.into(), None));
        }
    }
}

#[tokio::test]
async fn a_canary_has_its_primarys_affinity_unless_it_is_legacy() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    for behaviour in ["sticky", "legacy"] {
        let canary = (Ingress::to("new").annotation("canary", "true"))
            .annotation("canary-weight", "50")
            .annotation("canary-by-header", "x-canary")
            .annotation("affinity-canary-behavior", behaviour);
        let builder = lodesman().with(&old).with(&new).with(&sticky(Ingress::to("old")));
        let proxy = builder.with(&canary).start().await;
        let on_old = visit(&proxy, Request::get("/").header("x-canary", "never")).await.1.unwrap();
        assert_eq!(tally(&proxy, &with(&on_old), 6).await, counts([("old", 6)]));
        let (version, on_new) = visit(&proxy, with(&on_old).header("x-canary", "always")).await;
        assert_eq!((&*version, on_new.is_some()), ("new", behaviour == "sticky"));
        if let Some(on_new) = on_new {
            assert_eq!(tally(&proxy, &with(&on_new), 6).await, counts([("new", 6)]));
        }
    }
}

#[tokio::test]
async fn sticky_by_keeps_a_value_on_one_version_and_draws_without_one() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let by = |source| release("new: 25, old: 75").annotation("lodesman/sticky-by", source);
    let proxy = lodesman().with(&old).with(&new).with(&by(r#"cookie("uid")"#)).start().await;
    assert_eq!(tally(&proxy, &with("uid=alice"), 8).await, counts([("new", 8)]));
    assert_eq!(tally(&proxy, &with("uid=bob"), 8).await, counts([("old", 8)]));
    for cookie in ["uid=", "other=alice"] {
        assert_eq!(tally(&proxy, &with(cookie), 8).await, counts([("new", 2), ("old", 6)]));
    }
    proxy.apply(&by("client-ip"));
    proxy.eventually_answers(&with("uid=bob"), "new").await;
    assert_eq!(tally(&proxy, &Request::get("/"), 8).await, counts([("new", 8)]));
    proxy.apply(&by("cookie(uid)"));
    proxy.eventually_reports("a name in double quotes").await;
    assert_eq!(tally(&proxy, &Request::get("/"), 8).await, counts([("new", 8)]));
}

fn sticky(ingress: Ingress) -> Ingress {
    ingress.annotation("affinity", "cookie")
}

fn with(cookie: &str) -> Request {
    Request::get("/").header("Cookie", cookie)
}

/// Who answered, and the `NAME=VALUE` that was set.
async fn visit(proxy: &Lodesman, request: Request) -> (String, Option<String>) {
    let reply = proxy.send(&request).await;
    let cookie = reply.header("set-cookie").map(|line| line.split(';').next().unwrap().into());
    (reply.echo().service, cookie)
}

async fn sessions(proxy: &Lodesman, count: usize) -> Vec<(String, String)> {
    let mut sessions = Vec::new();
    for _ in 0..count {
        let (pod, cookie) = visit(proxy, Request::get("/")).await;
        sessions.push((pod, cookie.expect("a new session's cookie")));
    }
    sessions
}
