//! Tests that a client cannot forge the headers that the proxy sets.

use lodesman_testkit::{Backend, HOST, Identity, Ingress, Request, Visitor, pem_secret};

use crate::{in_front_of, lodesman};

#[tokio::test]
async fn neither_connection_nor_a_respelling_touches_a_header_that_the_proxy_sets() {
    let (app, root) = (Backend::echo("app"), Identity::root("root"));
    // It reads names as PHP does. A strict parser would refuse the `[` in the client's own headers.
    let auth = Backend::named("auth").script(|mut wire| async move {
        while let Some(head) = wire.until(b"\r\n\r\n").await {
            let head = String::from_utf8_lossy(&head);
            let heard: Vec<_> = (head.lines().filter_map(|line| line.split_once(": ")))
                .filter(|(name, _)| {
                    name.replace(['_', '.', '['], "-").eq_ignore_ascii_case("ssl-client-verify")
                })
                .map(|(_, value)| value)
                .collect();
            let user = heard.join(",");
            let reply = format!("HTTP/1.1 200 OK\r\nX-User: {user}\r\nContent-Length: 0\r\n\r\n");
            wire.send(reply).await;
        }
    });
    let ingress = Ingress::to("app")
        .annotation("auth-tls-secret", "ca")
        .annotation("auth-url", &format!("http://{}/", auth.address()))
        .annotation("auth-response-headers", "X-User, X-Role");
    let proxy = lodesman()
        .with(&app)
        .with(&ingress)
        .with(&pem_secret("ca", &[("ca.crt", &root.pem())]))
        .setting("ignore-invalid-headers", "false")
        .start()
        .await;
    let visitor = Visitor::showing(Some(&root.issue("alice")));
    let mut client = visitor.visit(proxy.https_address(), HOST).await.unwrap().wire;
    let plain = Request::get("/").header("x-request-id", "same");
    let mut honest = client.exchange(&plain).await.echo().headers;
    assert_eq!(honest["x-user"], "SUCCESS");

    let listed = honest.keys().cloned().collect::<Vec<_>>().join(", ");
    let stripping = plain.clone().header("Connection", &listed);
    assert_eq!(client.exchange(&stripping).await.echo().headers, honest);

    let names = honest.keys().map(String::as_str).chain(["x-role", "ssl-client-cert"]);
    let forging =
        names.filter(|name| !["host", "x-request-id"].contains(name)).fold(plain, |it, name| {
            let [a, b, c] = ["_", ".", "["].map(|mark| name.replace('-', mark));
            let spellings = [name.to_uppercase(), a, b, c];
            spellings.iter().fold(it, |it, name| it.header(name, "forged"))
        });
    for moved in ["x-original-forwarded-for", "x-original-forwarded-host"] {
        honest.insert(moved.into(), "forged".into());
    }
    assert_eq!(client.exchange(&forging).await.echo().headers, honest);
}

#[tokio::test]
async fn every_line_of_connection_counts_up_to_a_kibibyte() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let request = Request::get("/").header("X-A", "1").header("X-B", "2").header("X-C", "3");
    let request = request.header("Connection", ",x-a\t,").header("Connection", "keep-alive, X-B");
    let echo = proxy.wire().await.exchange(&request).await.echo();
    let names = ["x-a", "x-b", "x-c", "connection"];
    assert_eq!(names.map(|name| echo.header(name)), [None, None, Some("3"), None]);
    let long = request.header("Connection", &"a,".repeat(512));
    assert_eq!(proxy.wire().await.exchange(&long).await.status, 400);
}
