//! Lodesman as installed, metrics included.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lodesman_testkit::{ConfigMap, HOST, Ingress, Manifest, Secret, Service};
use serde_json::json;

use crate::bench::proxy::contender::{Api, Recipe, Site};
use crate::bench::proxy::work::{
    MATCHING_COOKIES, NEW_PERCENT, OLD_PERCENT, REQUESTS_PER_CONNECTION, RULE_COOKIE, RULE_HEADER,
};

pub struct Lodesman(pub PathBuf);

impl Lodesman {
    pub const NAME: &str = "Lodesman";
}

impl Recipe for Lodesman {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        Ok(self.0.clone())
    }

    fn version_argument(&self) -> &'static str {
        "--version"
    }

    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()> {
        // A Gateway on the Ingresses' port would share it, and usually it has one of its own.
        let (routes, ingress_port) = match site.setup.api {
            Api::HttpRoute => (gateway_and_route(site), site.spare.port()),
            Api::Ingress | Api::IngressLikeHttpRoute => (ingresses(site), site.http.port()),
        };
        let mut settings = ConfigMap::default()
            .set("disable-access-log", &(!site.setup.logs).to_string())
            .set("keep-alive-requests", &REQUESTS_PER_CONNECTION.to_string())
            .set("upstream-keepalive-requests", &REQUESTS_PER_CONNECTION.to_string());
        if let Some(collector) = site.setup.collector {
            settings = (settings.set("enable-opentelemetry", "true"))
                .set("otlp-collector-host", &collector.ip().to_string())
                .set("otlp-collector-port", &collector.port().to_string())
                .set("otel-sampler", "TraceIdRatioBased")
                .set("otel-sampler-ratio", "0.01");
        }
        let old = Service::new("old").endpoint(site.old);
        let new = Service::new("new").endpoint(site.new);
        let secret = Secret::tls("tls", site.certificate);
        let mut documents = vec![settings.render(), old.render(), new.render(), secret.render()];
        documents.extend(routes);
        let file = site.folder.join("app.yaml");
        fs::write(&file, documents.join("---\n"))?;

        command
            .args(["ingress", "--configmap", ConfigMap::REFERENCE, "-f"])
            .arg(file)
            .args(["--workers", &site.setup.workers.to_string()])
            // wrk names no host in its handshake.
            .args(["--default-ssl-certificate", "default/tls"])
            .args(["--bind-address", &site.http.ip().to_string()])
            .args(["--http-port", &ingress_port.to_string()])
            .args(["--https-port", &site.https.port().to_string()])
            .args(["--healthz-port", &site.admin.port().to_string()]);
        Ok(())
    }
}

fn ingresses(site: &Site<'_>) -> Vec<String> {
    let ((header, header_value), (cookie, cookie_value)) = (RULE_HEADER, RULE_COOKIE);
    let by_cookie = match site.setup.api {
        Api::Ingress => format!(r#"cookie("{cookie}", "{cookie_value}")"#),
        _ => format!(r#"header("cookie", "{MATCHING_COOKIES}")"#),
    };
    let rules = format!(r#"new: header("{header}", "{header_value}"), new: {by_cookie}"#);
    let ingress = |(host, paths): (String, Vec<String>)| {
        let add = |ingress: Ingress, path: &String| ingress.prefix(path, "old").prefix(path, "new");
        (paths.iter().fold(Ingress::new(&host).host(&host), add))
            .annotation("service-match", &rules)
            .annotation("service-weight", &format!("new: {NEW_PERCENT}, old: {OLD_PERCENT}"))
            .annotation("lodesman/match-mode", "pin")
            .render()
    };
    site.setup.routes.by_host().into_iter().map(ingress).collect()
}

fn gateway_and_route(site: &Site<'_>) -> Vec<String> {
    let version = "gateway.networking.k8s.io/v1";
    let gateway = json!({
        "apiVersion": version, "kind": "Gateway", "metadata": {"name": "edge"},
        "spec": {
            "gatewayClassName": "lodesman",
            "listeners": [{"name": "http", "protocol": "HTTP", "port": site.http.port()}],
        },
    });
    let matches = [RULE_HEADER, ("cookie", MATCHING_COOKIES)]
        .map(|(name, value)| json!({"headers": [{"name": name, "value": value}]}));
    let backend = |name: &str, weight: usize| json!({"name": name, "port": 80, "weight": weight});
    let route = json!({
        "apiVersion": version, "kind": "HTTPRoute", "metadata": {"name": "app"},
        "spec": {
            "parentRefs": [{"name": "edge"}],
            "hostnames": [HOST],
            "rules": [
                {"matches": matches, "backendRefs": [backend("new", 1)]},
                {"backendRefs": [backend("new", NEW_PERCENT), backend("old", OLD_PERCENT)]},
            ],
        },
    });
    vec![gateway.render(), route.render()]
}
