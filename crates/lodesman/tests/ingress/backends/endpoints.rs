//! Tests how a Service's endpoints and protocol are chosen, and the statuses when none works.

use lodesman_testkit::{Backend, HOST, Ingress, Manifest, Port, Protocol, Request, Service};
use serde_json::json;

use crate::{counts, in_front_of, lodesman, tally};

#[tokio::test]
async fn backend_protocol_chooses_the_http_version_and_tls() {
    let app = || Backend::named("app");
    let backends = [
        ("HTTP", app(), "HTTP/1.1"),
        ("HTTPS", app().tls(), "HTTP/1.1"),
        ("GRPC", app().protocol(Protocol::Http2), "HTTP/2.0"),
        ("GRPCS", app().protocol(Protocol::Http2).tls(), "HTTP/2.0"),
    ];
    for (protocol, backend, version) in backends {
        let backend = backend.echo();
        // A handshake that timed out would count as a second connection.
        let ingress = Ingress::to("app").annotation("proxy-connect-timeout", "60");
        let ingress = ingress.annotation("backend-protocol", protocol);
        let proxy = lodesman().with(&backend).with(&ingress).start().await;
        for mut client in [proxy.client().await, proxy.tls_client(Protocol::Http2).await] {
            let echo = client.send(&Request::post("/a?b").body("hello")).await.echo();
            assert_eq!((&*echo.version, &*echo.target, echo.body_bytes), (version, "/a?b", 5));
            assert_eq!(echo.host.as_deref(), Some(HOST), "{protocol}");
            assert_eq!(echo.header("x-real-ip"), Some("127.0.0.1"), "{protocol}");
        }
        assert_eq!(backend.connections(), 1, "{protocol} connections are pooled");
    }
}

#[tokio::test]
async fn auto_http_speaks_tls_to_the_backend_only_if_the_client_did() {
    let ingress = Ingress::to("app").annotation("backend-protocol", "AUTO_HTTP");
    let (plain, secure) = (Backend::echo("app"), Backend::named("app").tls().echo());
    let proxy = lodesman().with(&plain).with(&ingress).start().await;
    assert_eq!(proxy.send(&Request::get("/")).await.outcome(), "app");
    let proxy = lodesman().with(&secure).with(&ingress).start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn ready_endpoints_take_turns_and_an_unready_one_gets_nothing() {
    let [first, second, third, unready] = ["a", "b", "c", "unready"].map(Backend::echo);
    let service = Service::new("app")
        .endpoint(first.address())
        .endpoint(second.address())
        .unready_endpoint(unready.address())
        .endpoint(third.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    for _ in 0..4 {
        let turn = tally(&proxy, &Request::get("/"), 3).await;
        assert_eq!(turn, counts([("a", 1), ("b", 1), ("c", 1)]));
    }
}

#[tokio::test]
async fn a_service_that_is_missing_or_has_no_ready_endpoint_gives_503() {
    let pod = Backend::echo("pod");
    let proxy = lodesman()
        .with(&Service::new("empty"))
        .with(&Service::new("unready").unready_endpoint(pod.address()))
        .with(&Ingress::to("missing").prefix("/empty", "empty").prefix("/unready", "unready"))
        .start()
        .await;
    for target in ["/", "/empty", "/unready"] {
        assert_eq!(proxy.get(target).await.status, 503, "{target}");
    }
}

#[tokio::test]
async fn a_refused_connection_gives_502() {
    let closed = Port::reserve();
    let service = Service::new("app").endpoint(closed.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    assert_eq!(proxy.get("/").await.status, 502);
}

#[tokio::test]
async fn a_backend_that_does_not_answer_in_http_gives_502() {
    for answer in ["", "SSH-2.0-server\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Le"] {
        let app = Backend::named("app").script(move |mut wire| async move {
            wire.request().await;
            wire.send(answer).await;
        });
        assert_eq!(in_front_of(&app).start().await.get("/").await.status, 502, "{answer:?}");
    }
}

#[tokio::test]
async fn https_towards_a_plain_backend_gives_502() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("backend-protocol", "HTTPS");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(proxy.get("/").await.status, 502);
    assert_eq!(app.requests(), 0);
}

#[tokio::test]
async fn named_and_numbered_ports_find_their_own_target_in_an_endpoints_object() {
    let (web, admin) = (Backend::echo("web"), Backend::echo("admin"));
    let metadata = json!({"name": "app", "namespace": "default"});
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata,
        "spec": {"ports": [{"name": "web", "port": 80}, {"name": "admin", "port": 81}]},
    });
    let endpoints = json!({
        "apiVersion": "v1", "kind": "Endpoints", "metadata": metadata,
        "subsets": [{
            "addresses": [{"ip": "127.0.0.1"}],
            "ports": [
                {"name": "admin", "port": admin.address().port()},
                {"name": "web", "port": web.address().port()},
            ],
        }],
    });
    let mut ingress = Ingress::to("app").prefix("/admin", "app").objects().remove(0);
    let by_name = &mut ingress["spec"]["rules"][0]["http"]["paths"][1]["backend"]["service"];
    by_name["port"] = json!({"name": "admin"});
    let proxy = lodesman().with(&service).with(&endpoints).with(&ingress).start().await;
    assert_eq!(proxy.get("/").await.outcome(), "web");
    assert_eq!(proxy.get("/admin").await.outcome(), "admin");
}

#[tokio::test]
async fn an_external_name_is_resolved() {
    let outside = Backend::echo("outside");
    let port = outside.address().port();
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "app", "namespace": "default"},
        "spec": {
            "type": "ExternalName", "externalName": "localhost",
            "ports": [{"port": 80, "targetPort": port}],
        },
    });
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 4).await, counts([("outside", 4)]));
}

#[tokio::test]
async fn a_slice_without_the_ports_name_is_reached_on_the_numeric_target_port() {
    let (app, unused, stream) = (Backend::echo("app"), Port::reserve(), Port::reserve());
    let (right, wrong) = (app.address().port(), unused.number());
    let cases = [
        ("renamed", json!(right), json!([{"name": "web", "port": wrong}]), "app"),
        ("portless", json!(right), json!([]), "app"),
        (
            "named",
            json!(wrong),
            json!([{"name": "http", "port": right}, {"name": "b", "port": wrong}]),
            "app",
        ),
        ("by-name", json!("web"), json!([{"name": "web", "port": right}]), "503"),
        ("udp", json!(right), json!([{"name": "web", "port": right, "protocol": "UDP"}]), "503"),
    ];
    let streams = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tcp", "namespace": "default"},
        "data": {stream.number().to_string(): "default/renamed:80"},
    });
    let mut builder = lodesman().with(&streams).argument("--tcp-services-configmap=default/tcp");
    for (name, target, ports, _) in &cases {
        let mut objects = Service::new(name).endpoint(app.address()).objects();
        objects[0]["spec"]["ports"][0]["targetPort"] = target.clone();
        objects[1]["ports"] = ports.clone();
        builder = builder.with(&objects[0]).with(&objects[1]).with(&Ingress::to(name).host(name));
    }
    let proxy = builder.start().await;
    for (name, .., expected) in cases {
        let request = Request::get("/").host(name);
        assert_eq!(tally(&proxy, &request, 2).await, counts([(expected, 2)]), "{name}");
    }
    let mut wire = lodesman_testkit::Wire::connect(stream.address()).await;
    assert_eq!(wire.exchange(&Request::get("/")).await.outcome(), "app");
}
