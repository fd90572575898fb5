//! An extender behind TLS, which insists on a client certificate.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::{fs, sync::Arc, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use lodesman_testkit::{Certificate, cluster};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::commands::{answer, config};
use crate::scheduler::support::{Scheduler, held_as, node, node_of, pod};

/// Starts an extender that passes only the node `a`.
fn serve(own: &Certificate, client: &Certificate) -> SocketAddr {
    let (provider, mut roots) =
        (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add(client.der().into()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::from_pem_slice(own.key_pem().as_bytes()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config.with_client_cert_verifier(verifier.build().unwrap());
    let config = Arc::new(config.with_single_cert(vec![own.der().to_vec().into()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            // Some handshakes are meant to fail.
            _ = reply(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket));
        }
    });
    address
}

fn reply(mut stream: impl Read + Write) -> io::Result<()> {
    BufReader::new(&mut stream).read_line(&mut String::new())?;
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 19\r\n\r\n{\"NodeNames\":[\"a\"]}")?;
    stream.flush()?;
    io::copy(&mut stream, &mut io::sink()).map(drop)
}

#[test]
fn a_renewed_client_certificate_is_used() {
    cluster::test(async |cluster| {
        cluster.api.create(&node("a", "open", 8)).await;
        let [own, old, new] =
            ["127.0.0.1", "old", "new"].map(|name| Certificate::covering(&[name]));
        let install = |it: &Certificate| {
            [cluster.file("client.crt", &it.pem()), cluster.file("client.key", &it.key_pem())]
        };
        let [certificate, key] = install(&old);
        let entry = json!({
            "urlPrefix": format!("https://{}", serve(&own, &new)), "filterVerb": "filter",
            "nodeCacheCapable": true, "httpTimeout": "1s",
            "tlsConfig": {"caFile": cluster.file("ca.crt", &own.pem()), "certFile": certificate, "keyFile": key},
        });
        let settings = json!({"extenders": [entry], "podMaxBackoffSeconds": 1});
        let _scheduler = Scheduler::start(cluster, &settings).await;
        cluster.api.create(&pod("secure", "open")).await;
        held_as(cluster, "secure", "SchedulerError").await;
        install(&new);
        assert_eq!(node_of(cluster, "secure").await, "a");
    });
}

#[tokio::test]
async fn both_certificates_are_checked_as_the_settings_say() {
    let [own, client, stranger] = ["extender.invalid", "client", "extender.invalid"]
        .map(|name| Certificate::covering(&[name]));
    let (address, folder) = (serve(&own, &client), tempfile::tempdir().unwrap());
    let file = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let (ca, key) = (file("ca", own.pem()), file("key", client.key_pem()));
    let (name, data) = ("extender.invalid", |of: &Certificate| BASE64_STANDARD.encode(of.pem()));
    for (mut tls, enables, has_identity, expected) in [
        (json!({"caFile": ca, "serverName": name}), true, true, Ok("")),
        (json!({"caData": data(&own), "serverName": name}), false, true, Ok("")),
        (json!({"insecure": true}), false, true, Ok("")),
        (json!({}), true, true, Ok("certificate is not checked")),
        (json!({"caFile": ca}), true, true, Err("not valid for name")),
        (
            json!({"caData": data(&stranger), "serverName": name}),
            true,
            true,
            Err("invalid peer certificate"),
        ),
        (json!({"serverName": name}), false, true, Err("certificate")),
        (json!({"caFile": ca, "serverName": name}), true, false, Err("cannot be reached")),
        (json!({"caFile": key}), true, true, Err("holds no PEM certificate")),
    ] {
        if has_identity {
            (tls["certData"], tls["keyFile"]) = (data(&client).into(), json!(key));
        }
        let entry = json!({
            "urlPrefix": format!("https://{address}"), "filterVerb": "filter", "httpTimeout": "30s",
            "nodeCacheCapable": true, "enableHTTPS": enables, "tlsConfig": tls,
        });
        let objects = [node("a", "all", 1), node("b", "all", 1), pod("web", "all")];
        let output = answer("explain pod web", &config(&[entry]), &objects).await;
        assert_eq!(output.stdout.contains("fits 1 of 2"), expected.is_ok(), "{tls} {output:?}");
        assert!(output.stderr.contains(expected.unwrap_or_else(|text| text)), "{tls} {output:?}");
    }
}
