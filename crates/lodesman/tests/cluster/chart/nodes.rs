//! The chart as a DaemonSet in its nodes' network, from values written for ingress-nginx.

use lodesman_testkit::cluster;
use lodesman_testkit::{Client, HOST, Protocol, Request, Service, eventually_equals};
use serde_json::Value;

use super::container::{self, Container, NODE_ADDRESS};
use super::doubtful;
use super::release::{NAMESPACE, Release};

/// It is scoped, so the ConfigMaps of headers and the default backend need rights of their own.
const VALUES: &str = r#"
rbac: {create: true}
serviceAccount: {annotations: {team: edge}}
defaultBackend: {enabled: true, networkPolicy: {enabled: true}, replicaCount: 2}
controller:
  kind: DaemonSet
  hostNetwork: true
  updateStrategy: {rollingUpdate: {maxUnavailable: 1}}
  terminationGracePeriodSeconds: 0
  service: {enabled: false}
  admissionWebhooks: {enabled: false}
  networkPolicy: {enabled: true}
  scope: {enabled: true, namespace: shop}
  enableTopologyAwareRouting: true
  extraContainers: [{name: shipper, image: shipper}]
  containerPort: {https: 80, redirect: 2443}
  allowSnippetAnnotations: true
  addHeaders: {X-Served-By: edge}
  proxySetHeaders: {X-Tier: 1}
  config:
    http-snippet: 'server { listen 2443; return 308 https://$host$request_uri; }'
"#;

#[test]
fn in_the_node_s_network_it_binds_port_80_without_root_and_keeps_headers_and_snippets() {
    cluster::test(async |cluster| {
        let release = Release::prepare(cluster, "controller").await;
        let api = &release.cluster.api;
        let label = "pod-security.kubernetes.io/enforce=privileged";
        release.cluster.kubectl(&["label", "--overwrite", "namespace", NAMESPACE, label]).await;
        container::register_node(release.cluster).await;
        api.create_namespace("shop").await;
        let (web, fallback) = (cluster::echo("web"), cluster::echo("fallback"));
        api.apply(&Service::new("web").namespace("shop").endpoint(web.address())).await;
        let snippet = r#"more_set_headers "X-Snippet: ran";"#;
        api.apply(&doubtful("shop").annotation("configuration-snippet", snippet)).await;

        let values = release.cluster.file("values.yaml", VALUES);
        let notes = release.helm("install", &["--values", &values]).await;
        assert!(notes.contains("daemonset/lodesman-controller"), "{notes}");
        release.add_endpoint("lodesman-defaultbackend", fallback.address()).await;
        let pod = release.admitted_pod(1).await;
        assert_eq!(pod["spec"]["securityContext"]["sysctls"], Value::Null);
        assert_eq!(pod["spec"]["dnsPolicy"], "ClusterFirstWithHostNet");

        let container = Container::start(release.cluster, &pod).await;
        assert_eq!(container.port("http").port(), 80);
        container.answers(HOST, "web").await;
        container.answers("unknown.example.com", "fallback").await;
        let reply = container.send(HOST).await;
        assert_eq!(reply.header("x-served-by").as_deref(), Some("edge"));
        assert_eq!(reply.header("x-snippet").as_deref(), Some("ran"));
        assert_eq!(reply.echo().header("x-tier"), Some("1"));
        eventually_equals("the redirect", Some(format!("https://{HOST}/cart")), async || {
            let mut client =
                Client::plain(container.port("redirect"), Protocol::Http1).await.ok()?;
            client.send(&Request::get("/cart")).await.header("location")
        })
        .await;
        release.shows_address("shop", NODE_ADDRESS).await;
        container.stop().await;
        release.may_not(&["list configmaps -n lodesman", "get secrets -n lodesman"]).await;
    });
}
