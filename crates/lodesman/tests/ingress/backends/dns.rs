//! Tests the DNS lookups for ExternalNames and auth servers, and the use of the addresses found.

use lodesman_testkit::{
    Backend, DnsRecord, Ingress, LodesmanBuilder, NameServer, Port, Request, Unreachable,
    eventually, external_name,
};

use crate::{counts, lodesman, tally};

/// Enough dots to be looked up before the search domain is tried.
const NAME: &str = "api.shop.test";

fn pod(name: &str, host: u8, port: u16) -> Backend {
    Backend::named(name).on([127, 0, 0, host]).port(port).echo()
}

fn in_front_of_name(dns: &NameServer, port: u16) -> LodesmanBuilder {
    let builder = lodesman().arguments(dns.arguments()).with(&Ingress::to("app"));
    builder.with(&external_name("app", NAME, port))
}

fn site(name: &str, service: &str) -> Ingress {
    Ingress::new(name).host(name).prefix("/", service)
}

#[tokio::test]
async fn a_names_addresses_take_turns_or_follow_a_key_and_are_kept_for_their_ttl() {
    let (dns, port) = (NameServer::start().await, Port::reserve());
    let _pods = [pod("a", 2, port.number()), pod("b", 3, port.number())];
    dns.set(NAME, DnsRecord::loopback(&[2, 3], 300));
    let hashed = site("hashed", "app").annotation("upstream-hash-by", "$request_uri");
    let proxy = in_front_of_name(&dns, port.number()).with(&hashed).workers(2).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 6).await, counts([("a", 3), ("b", 3)]));
    let asked = dns.questions(NAME);
    assert_eq!(tally(&proxy, &Request::get("/").host("hashed"), 6).await.len(), 1);
    assert_eq!(dns.questions(NAME), asked);
}

#[tokio::test]
async fn a_dead_first_address_fails_neither_a_backend_nor_an_auth_server() {
    let (dns, dead) = (NameServer::start().await, Unreachable::start().await);
    let port = dead.address().port();
    let (_alive, app) = (pod("alive", 2, port), Backend::echo("guarded"));
    dns.set(NAME, DnsRecord::loopback(&[1, 2], 300));
    let guarded =
        site("guarded", "guarded").annotation("auth-url", &format!("http://{NAME}:{port}/"));
    let builder = in_front_of_name(&dns, port).with(&app).with(&guarded);
    let proxy = builder.setting("proxy-connect-timeout", "2").start().await;
    let (plain, asking) = (Request::get("/"), Request::get("/").host("guarded"));
    let tallies = tokio::join!(tally(&proxy, &plain, 4), tally(&proxy, &asking, 4));
    assert_eq!(tallies, (counts([("alive", 4)]), counts([("guarded", 4)])));
}

#[tokio::test]
async fn a_changed_record_is_followed_under_traffic_and_an_outage_keeps_the_last_answer() {
    let (dns, port) = (NameServer::start().await, Port::reserve());
    let _pods = [pod("old", 2, port.number()), pod("new", 3, port.number())];
    dns.set(NAME, DnsRecord::loopback(&[2], 1));
    let (proxy, request) = (in_front_of_name(&dns, port.number()).start().await, Request::get("/"));
    assert_eq!(proxy.send(&request).await.outcome(), "old");
    dns.set(NAME, DnsRecord::loopback(&[3], 1));
    proxy.eventually_answers(&request, "new").await;

    // The search domain still answers that it has no such name, which must not count.
    dns.set(NAME, DnsRecord::Failing);
    eventually("the outage is logged", async || {
        assert_eq!(proxy.send(&request).await.outcome(), "new");
        proxy.process.stderr().contains("its last addresses stay in use")
    })
    .await;
    dns.set(NAME, DnsRecord::Missing);
    proxy.eventually_answers(&request, "502").await;
    dns.set(NAME, DnsRecord::loopback(&[2], 1));
    proxy.eventually_answers(&request, "old").await;

    dns.set(NAME, DnsRecord::Silent);
    let asked = dns.questions(NAME);
    eventually("the silent server is asked again and again", async || {
        assert_eq!(proxy.send(&request).await.outcome(), "old");
        dns.questions(NAME) > asked + 1
    })
    .await;
}

#[tokio::test]
async fn the_hosts_file_search_domains_and_ndots_apply() {
    let (dns, port) = (NameServer::start().await, Port::reserve());
    let _pods =
        [("hosts", 1), ("bare", 2), ("searched", 3)].map(|it| pod(it.0, it.1, port.number()));
    for name in ["localhost", "one.dot", "with.two.dots"] {
        dns.set(name, DnsRecord::loopback(&[2], 300));
        dns.set(&format!("{name}.search.test"), DnsRecord::loopback(&[3], 300));
    }
    dns.set("only.here", DnsRecord::loopback(&[2], 300));
    let cases = [
        ("localhost", "hosts"),
        ("one.dot", "searched"),
        ("one.dot.", "bare"),
        ("with.two.dots", "bare"),
        ("only.here", "bare"),
        ("nowhere", "502"),
    ];
    let mut builder = lodesman().arguments(dns.arguments());
    for (index, (name, _)) in cases.iter().enumerate() {
        let service = format!("s{index}");
        builder = builder.with(&external_name(&service, name, port.number()));
        builder = builder.with(&site(&service, &service));
    }
    let proxy = builder.start().await;
    for (index, (name, outcome)) in cases.into_iter().enumerate() {
        let reply = proxy.send(&Request::get("/").host(&format!("s{index}"))).await;
        assert_eq!(reply.outcome(), outcome, "{name}");
    }
}

#[tokio::test]
async fn more_hanging_names_than_may_be_looked_up_at_once_keep_no_other_waiting() {
    let (dns, app) = (NameServer::start().await, Backend::echo("outside"));
    dns.set(NAME, DnsRecord::loopback(&[1], 300));
    let wildcard = Ingress::new("any").host("*.slow.test").prefix("/", "app");
    let wildcard = wildcard.annotation("auth-url", "http://$host/");
    let proxy = in_front_of_name(&dns, app.address().port()).with(&wildcard).start().await;
    let mut waiting = Vec::new();
    for index in 0..300 {
        let name = format!("n{index}.slow.test");
        dns.set(&name, DnsRecord::Silent);
        let mut client = proxy.wire().await;
        client.send(Request::get("/").host(&name).to_bytes()).await;
        waiting.push(client);
    }
    eventually("the last is looked up", async || dns.questions("n299.slow.test") > 0).await;
    proxy.eventually_answers(&Request::get("/"), "outside").await;
    assert_eq!(waiting[0].reply().await.status, 500);
}
