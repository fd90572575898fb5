//! Tests the ports that a Gateway shares with the Ingresses.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use lodesman_testkit::{
    Backend, Certificate, Client, HOST, Identity, Ingress, Load, Lodesman, Protocol, Request,
    Secret, Visitor, eventually, eventually_equals, pem_secret, presented,
};
use serde_json::Value;
use tokio::task::JoinSet;

use super::gateway;
use super::listeners::{listener, route, terminating};
use super::tls::{authority, outcome, validating};
use crate::lodesman;

/// A Gateway on the proxy's own two ports, with the certificate in the Secret `gateway`.
fn sharing(proxy: &Lodesman) -> Value {
    let http = listener("http", "HTTP", proxy.http_address().port(), "");
    let https = listener("https", "HTTPS", proxy.https_address().port(), "");
    gateway("edge", [http, terminating(https, &["gateway"])])
}

#[tokio::test]
async fn a_host_goes_to_the_side_that_names_it_more_closely() {
    let names = ["exact", "wildcard", "hostless", "acme", "to-exact", "to-wildcard", "to-any"];
    let backends = names.map(Backend::echo);
    let (of_gateway, of_ingress) = (Certificate::covering(&[HOST]), Certificate::covering(&[HOST]));
    let ladder = [
        (
            "exact",
            Some(Ingress::to("exact").tls("ingress").annotation("ssl-redirect", "false")),
            None,
        ),
        ("to-exact", None, Some(route("HTTPRoute", "edge", &[HOST], "to-exact"))),
        ("wildcard", Some(Ingress::to("wildcard").host("*.example.com")), None),
        ("to-wildcard", None, Some(route("HTTPRoute", "edge", &["*.example.com"], "to-wildcard"))),
        ("hostless", Some(Ingress::to("hostless").any_host()), None),
        ("to-any", None, Some(route("HTTPRoute", "edge", &[], "to-any"))),
    ];
    let challenge = "/.well-known/acme-challenge/token";
    let proxy = (backends.iter().fold(lodesman(), |all, each| all.with(each)))
        .with(&Secret::tls("gateway", &of_gateway))
        .with(&Secret::tls("ingress", &of_ingress))
        .start()
        .await;
    proxy.apply(&sharing(&proxy));
    let (request, visitor) = (Request::get("/"), Visitor::showing(None));
    assert_eq!(proxy.send(&request).await.outcome(), "404");
    for (name, ingress, route) in ladder.iter().rev() {
        ingress.iter().for_each(|each| proxy.apply(each));
        route.iter().for_each(|each| proxy.apply(each));
        proxy.eventually_answers(&request, name).await;
        assert_eq!(outcome(&visitor, proxy.https_address(), HOST).await, *name);
        let shown = presented(proxy.https_address(), HOST).await;
        assert_eq!(shown == of_gateway.der(), route.is_some(), "{name}");
        if *name == "to-exact" {
            let solver = Ingress::new("solver").path("Exact", challenge, "acme");
            proxy.apply(&solver);
            proxy.eventually_answers(&Request::get(challenge), "acme").await;
            assert_eq!(proxy.send(&request).await.outcome(), "to-exact");
            assert_eq!(presented(proxy.https_address(), HOST).await, of_gateway.der());
        }
    }
    assert_eq!(presented(proxy.https_address(), HOST).await, of_ingress.der());
}

/// Requests over TLS, on connections that last and on new ones.
struct TlsLoad {
    ended: Vec<Arc<AtomicUsize>>,
    stop: Arc<AtomicBool>,
    tasks: JoinSet<BTreeSet<String>>,
}

impl TlsLoad {
    const LIMIT: usize = 200_000;

    fn start(address: SocketAddr) -> Self {
        let mut load = Self { ended: Vec::new(), stop: Arc::default(), tasks: JoinSet::new() };
        for (protocol, is_kept) in
            Protocol::ALL.into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let (ended, stop) = (Arc::new(AtomicUsize::new(0)), load.stop.clone());
            load.ended.push(ended.clone());
            load.tasks.spawn(async move {
                let mut client = Client::tls(address, HOST, protocol).await.unwrap();
                let mut outcomes = BTreeSet::new();
                while !stop.load(Ordering::Relaxed)
                    && ended.fetch_add(1, Ordering::Relaxed) < Self::LIMIT
                {
                    outcomes.insert(client.send(&Request::get("/")).await.outcome());
                    if !is_kept {
                        client = Client::tls(address, HOST, protocol).await.unwrap();
                    }
                }
                outcomes
            });
        }
        load
    }

    async fn advance(&self) {
        for ended in &self.ended {
            let goal = ended.load(Ordering::Relaxed) + 5;
            eventually("the load advances", async || ended.load(Ordering::Relaxed) >= goal).await;
        }
    }
}

#[tokio::test]
async fn a_host_moves_from_an_ingress_to_a_route_and_back_under_load_and_no_request_fails() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let ingress = Ingress::to("old").tls("gateway").annotation("ssl-redirect", "false");
    let proxy = (lodesman().workers(2).with(&old).with(&new).with(&ingress))
        .with(&Secret::tls("gateway", &Certificate::covering(&[HOST])))
        .setting("keep-alive-requests", "1000000")
        .start()
        .await;
    let request = Request::get("/");
    let (plain, secure) =
        (Load::start(proxy.http_address(), &request, 2), TlsLoad::start(proxy.https_address()));
    let settles_on = async |request: &Request, expected: &str| {
        proxy.eventually_answers(request, expected).await;
        plain.advance(20).await;
        secure.advance().await;
    };
    settles_on(&request, "old").await;
    // The second host name shows when the route is in force, while the Ingress still has the first.
    let moved = route("HTTPRoute", "edge", &[HOST, "probe.test"], "new");
    proxy.apply(&sharing(&proxy));
    proxy.apply(&moved);
    settles_on(&Request::get("/").host("probe.test"), "new").await;
    assert_eq!(proxy.send(&request).await.outcome(), "old");
    for _ in 0..2 {
        proxy.delete(&ingress);
        settles_on(&request, "new").await;
        proxy.apply(&ingress);
        settles_on(&request, "old").await;
    }
    proxy.delete(&sharing(&proxy));
    settles_on(&Request::get("/").host("probe.test"), "404").await;

    let report = plain.finish().await;
    assert!(report.failures.is_empty() && report.served.keys().eq(["new", "old"]), "{report:?}");
    secure.stop.store(true, Ordering::Relaxed);
    for outcomes in secure.tasks.join_all().await {
        assert!(outcomes.iter().eq(["new", "old"]), "{outcomes:?}");
    }
}

#[tokio::test]
async fn a_connection_passes_to_the_other_side_only_with_the_certificate_that_it_requires() {
    let (old, new, root) = (Backend::echo("old"), Backend::echo("new"), Identity::root("ours"));
    let open = Ingress::to("old").tls("gateway");
    let guarded = open.clone().annotation("auth-tls-secret", "default/clients");
    let proxy = (lodesman().with(&old).with(&new).with(&open).with(&authority("clients", &root)))
        .with(&pem_secret("clients", &[("ca.crt", &root.pem())]))
        .with(&Secret::tls("gateway", &Certificate::covering(&[HOST])))
        .with(&route("HTTPRoute", "edge", &[HOST], "new"))
        .start()
        .await;
    let (address, request) = (proxy.https_address(), Request::get("/"));
    let (anonymous, known) = (Visitor::showing(None), Visitor::showing(Some(&root.issue("ann"))));
    let becomes = async |visitor: &Visitor, expected: &str| {
        eventually_equals("the outcome", expected, async || outcome(visitor, address, HOST).await)
            .await;
        let mut wire = visitor.visit(address, HOST).await.unwrap().wire;
        assert_eq!(wire.exchange(&request).await.outcome(), expected);
        wire
    };
    let mut unchecked = becomes(&anonymous, "old").await;
    proxy.apply(&validating(sharing(&proxy), "AllowValidOnly"));
    proxy.delete(&open);
    let mut checked = becomes(&known, "new").await;
    assert_eq!(unchecked.exchange(&request).await.outcome(), "421");
    assert_eq!(outcome(&anonymous, address, HOST).await, "refused");

    proxy.apply(&sharing(&proxy));
    let mut unchecked = becomes(&anonymous, "new").await;
    proxy.apply(&guarded);
    becomes(&known, "old").await;
    assert_eq!(checked.exchange(&request).await.outcome(), "old");
    assert_eq!(unchecked.exchange(&request).await.outcome(), "421");
}
