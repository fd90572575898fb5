//! What the Ingress API asks of every controller: the behaviours that
//! kubernetes-sigs/ingress-controller-conformance checks, with Deployments behind the Services.

use std::collections::BTreeSet;

use http::Version;
use lodesman_testkit::cluster::{self, Cluster, path_of};
use lodesman_testkit::{
    Certificate, Client, ConfigMap, Ingress, IngressClass, Lodesman, Manifest, Protocol, Reply,
    Request, Secret, eventually_equals,
};
use serde_json::{Value, json};

use crate::support::lodesman;

const NAMESPACE: &str = "conformance";
const PUBLISHED: &str = "10.244.0.1";
const POD_PORT: u16 = 8080;
const APPS: [&str; 3] = ["amber", "blue", "coral"];

fn with_site(body: impl AsyncFnOnce(&Site<'_>)) {
    cluster::test(async |cluster| {
        cluster.run_workloads().await;
        body(&Site::start(cluster).await).await;
    });
}

#[test]
fn an_exact_path_matches_only_itself() {
    with_site(async |site| {
        site.publish(&ingress("exact").path("Exact", "/cart", "amber")).await;
        let cases = [("/cart", "amber"), ("/cart/", "404"), ("/CART", "404"), ("/till", "404")];
        site.expect_paths("exact", &cases).await;
    });
}

#[test]
fn the_longest_prefix_of_whole_segments_wins() {
    with_site(async |site| {
        // The longer path comes last, so that taking the first match would fail.
        site.publish(&ingress("prefix").prefix("/docs", "amber").prefix("/docs/api", "blue")).await;
        let cases = [
            ("/docs", "amber"),
            ("/docs/", "amber"),
            ("/docs/guide", "amber"),
            ("/docs/api", "blue"),
            ("/docs/api/v2", "blue"),
            ("/docs/apiary", "amber"),
            ("/docsify", "404"),
            ("/DOCS", "404"),
        ];
        site.expect_paths("prefix", &cases).await;
    });
}

#[test]
fn exact_beats_a_prefix_of_the_same_path() {
    with_site(async |site| {
        site.publish(&ingress("both").prefix("/cart", "amber").path("Exact", "/cart", "blue"))
            .await;
        site.expect_paths("both", &[("/cart", "blue"), ("/cart/items", "amber")]).await;
    });
}

#[test]
fn a_final_slash_counts_in_an_exact_path_but_not_in_a_prefix() {
    with_site(async |site| {
        let rules = ingress("slash").prefix("/docs/api/", "amber").path("Exact", "/cart/", "blue");
        site.publish(&rules).await;
        let cases =
            [("/docs/api/", "amber"), ("/docs/api", "amber"), ("/cart/", "blue"), ("/cart", "404")];
        site.expect_paths("slash", &cases).await;
    });
}

#[test]
fn a_wildcard_stands_for_one_label() {
    with_site(async |site| {
        site.publish(&ingress("wildcard").host("*.shops.example").prefix("/", "amber")).await;
        let reply =
            site.first_reply_from("amber", &Request::get("/").host("tea.shops.example")).await;
        assert_eq!(reply.echo().host.as_deref(), Some("tea.shops.example"));
        for host in ["green.tea.shops.example", "shops.example"] {
            assert_eq!(site.proxy.send(&Request::get("/").host(host)).await.status, 404, "{host}");
        }
    });
}

#[test]
fn a_tls_host_is_served_with_its_secret_from_a_named_port() {
    with_site(async |site| {
        let host = "pay.bank.example";
        let certificate = Certificate::covering(&[host]);
        site.cluster.api.apply(&Secret::tls("pay", &certificate).namespace(NAMESPACE)).await;
        let mut rules =
            ingress("pay").host(host).prefix("/", "blue").tls("pay").objects().remove(0);
        rules["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"] =
            json!({"name": "web"});
        site.publish(&rules).await;

        let request = Request::get("/bill").host(host);
        let over_tls = async || {
            let client = Client::tls(site.proxy.https_address(), host, Protocol::Http1).await;
            let mut client = client.unwrap();
            let reply = client.send(&request).await;
            let seen_host = reply.try_echo().and_then(|echo| echo.host);
            (client.certificate() == certificate.der(), app_of(&reply), seen_host)
        };
        let expected = (true, "blue".to_owned(), Some(host.to_owned()));
        eventually_equals("own certificate, app and host", expected, over_tls).await;

        // The suite's client follows redirects, so plain HTTP has only to lead to the above.
        let plain = site.proxy.send(&request).await;
        assert_eq!(plain.status, 308);
        assert_eq!(plain.header("location"), Some(format!("https://{host}/bill")));
        assert_eq!(site.proxy.send(&request.host("save.bank.example")).await.status, 404);
    });
}

#[test]
fn an_ingress_of_an_unknown_class_gets_no_address_and_no_traffic() {
    with_site(async |site| {
        let foreign = ingress("foreign").class(Some("nobody")).prefix("/", "amber");
        site.cluster.api.apply(&foreign).await;
        // Changes arrive in order, so once a later Ingress works, the first has been seen.
        site.publish(&ingress("later").prefix("/", "amber")).await;
        site.expect_paths("later", &[("/", "amber")]).await;

        assert_eq!(site.addresses_of(&foreign).await, Value::Null);
        assert_eq!(site.proxy.send(&Request::get("/").host("foreign")).await.status, 404);
    });
}

#[test]
fn a_default_backend_alone_takes_any_request_as_it_was_sent() {
    with_site(async |site| {
        site.publish(&ingress("fallback").default_backend("coral")).await;
        site.first_reply_from("coral", &Request::get("/").host("stranger")).await;
        let bare_address = site.proxy.http_address().to_string();
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            for (host, path) in [("stranger", "/"), ("passer-by", "/a/b"), (&bare_address, "/c")] {
                let request =
                    Request::new(method, path).host(host).header("User-Agent", "probe/1.0");
                let reply = site.proxy.send(&request).await;
                assert_eq!((app_of(&reply).as_str(), reply.version), ("coral", Version::HTTP_11));
                for name in ["content-length", "content-type", "date", "server"] {
                    assert!(reply.header(name).is_some(), "no {name} in {reply:?}");
                }
                let echo = reply.echo();
                assert_eq!([&echo.method, &echo.target, &echo.version], [method, path, "HTTP/1.1"]);
                assert_eq!(echo.header("user-agent"), Some("probe/1.0"));
            }
        }
    });
}

#[test]
fn every_replica_gets_requests() {
    with_site(async |site| {
        site.publish(&ingress("stranger").prefix("/", "coral")).await;
        site.expect_paths("stranger", &[("/", "coral")]).await;
        site.cluster.api.apply(&deployment("coral", 10)).await;
        let pods_reached = async || {
            let mut pods = BTreeSet::new();
            for _ in 0..100 {
                let reply = site.proxy.send(&Request::get("/").host("stranger")).await;
                assert_eq!(app_of(&reply), "coral");
                pods.insert(reply.echo().service);
            }
            pods.len()
        };
        eventually_equals("pods that 100 requests reach", 10, pods_reached).await;
    });
}

/// A controller, and a Deployment and a Service for each of the [`APPS`].
struct Site<'a> {
    cluster: &'a Cluster,
    proxy: Lodesman,
}

impl<'a> Site<'a> {
    async fn start(cluster: &'a Cluster) -> Self {
        cluster.api.create_namespace(NAMESPACE).await;
        cluster.api.apply(&IngressClass::NGINX).await;
        // The suite wants a `Server` header, which is off by default, as in ingress-nginx.
        cluster.api.apply(&ConfigMap::default().set("server-tokens", "true")).await;
        for app in APPS {
            cluster.api.apply(&deployment(app, 1)).await;
            cluster.api.apply(&service(app)).await;
        }
        let arguments =
            ["--configmap", ConfigMap::REFERENCE, "--publish-status-address", PUBLISHED];
        let proxy = lodesman(cluster).arguments(arguments);
        Self { cluster, proxy: proxy.start().await }
    }

    /// Applies an Ingress, and waits until its status says where it is served.
    async fn publish(&self, ingress: &impl Manifest) {
        self.cluster.api.apply(ingress).await;
        let addresses = async || self.addresses_of(ingress).await;
        eventually_equals("the Ingress's status", json!([{"ip": PUBLISHED}]), addresses).await;
    }

    async fn addresses_of(&self, ingress: &impl Manifest) -> Value {
        let stored = self.cluster.api.get(&path_of(&ingress.objects()[0])).await;
        stored["status"]["loadBalancer"]["ingress"].clone()
    }

    /// Waits until the route exists and its pod has started.
    async fn first_reply_from(&self, app: &str, request: &Request) -> Reply {
        let answerer = async || app_of(&self.proxy.send(request).await);
        eventually_equals(&format!("who answers {request:?}"), app, answerer).await;
        self.proxy.send(request).await
    }

    /// Each case is a path and its app, or `404`. Any path gets 404 before its Ingress is in force,
    /// so those cases come last.
    async fn expect_paths(&self, host: &str, cases: &[(&str, &str)]) {
        for &(path, expected) in cases {
            let request = Request::get(path).host(host);
            let reply = match expected {
                "404" => self.proxy.send(&request).await,
                app => self.first_reply_from(app, &request).await,
            };
            assert_eq!(app_of(&reply), expected, "{host}{path}");
        }
    }
}

/// An Ingress whose host is its name.
fn ingress(name: &str) -> Ingress {
    Ingress::new(name).namespace(NAMESPACE).host(name)
}

/// The Deployment whose pod answered 200, or else the status.
fn app_of(reply: &Reply) -> String {
    match reply.status {
        200 => reply.echo().service.split('-').next().unwrap().to_owned(),
        status => status.to_string(),
    }
}

fn deployment(app: &str, replicas: u32) -> Value {
    let container =
        json!({"name": "echo", "image": "echo", "ports": [{"containerPort": POD_PORT}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": app, "namespace": NAMESPACE},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]}},
        },
    })
}

fn service(app: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": app, "namespace": NAMESPACE},
        "spec": {
            "selector": {"app": app},
            "ports": [{"name": "web", "port": 80, "targetPort": POD_PORT}],
        },
    })
}
