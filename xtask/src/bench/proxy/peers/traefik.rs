//! Traefik from its file provider, without metrics. It cannot make a request id without a plugin,
//! so it sends a fixed one, which is in its favour.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lodesman_testkit::{HOST, tools};
use serde_json::json;

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{NEW_PERCENT, OLD_PERCENT, RULE_COOKIE, RULE_HEADER};

pub struct Traefik;

impl Recipe for Traefik {
    fn name(&self) -> &'static str {
        "Traefik"
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        tools::TRAEFIK.path()
    }

    fn version_argument(&self) -> &'static str {
        "version"
    }

    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()> {
        let ((header, header_value), (cookie, cookie_value)) = (RULE_HEADER, RULE_COOKIE);
        let by_cookie = format!("HeaderRegexp(`Cookie`, `(^|; ){cookie}={cookie_value}(;|$)`)");
        let by_header = format!("Header(`{header}`, `{header_value}`)");
        let (by_host, by_rule) =
            (format!("Host(`{HOST}`)"), format!("Host(`{HOST}`) && ({by_cookie} || {by_header})"));
        let router = |scheme: &str, rule: &str, service: &str| json!({"entryPoints": [scheme], "rule": rule, "service": service, "middlewares": [scheme]});
        // Traefik adds the other forwarded headers by itself.
        let forwarded = |scheme| {
            json!({"headers": {"customRequestHeaders": {
                "X-Request-ID": "0123456789abcdef0123456789abcdef",
                "X-Forwarded-Scheme": scheme,
                "X-Scheme": scheme,
            }}})
        };
        let pair = json!({"certFile": site.pem, "keyFile": site.pem});
        let service =
            |address| json!({"loadBalancer": {"servers": [{"url": format!("http://{address}")}]}});
        let routes = json!({"tls": {"stores": {"default": {"defaultCertificate": pair}}}, "http": {
            // The longer rule is tried first.
            "routers": {
                "rules": router("http", &by_rule, "new"),
                "split": router("http", &by_host, "split"),
                "secure-rules": router("https", &by_rule, "new"),
                "secure-split": router("https", &by_host, "split"),
            },
            "middlewares": {"http": forwarded("http"), "https": forwarded("https")},
            "services": {
                "old": service(site.old),
                "new": service(site.new),
                "split": {"weighted": {"services": [
                    {"name": "old", "weight": OLD_PERCENT},
                    {"name": "new", "weight": NEW_PERCENT},
                ]}},
            },
        }});
        let routes_file = site.folder.join("routes.yaml");
        fs::write(&routes_file, format!("{routes:#}"))?;

        let settings = json!({
            "global": {"checkNewVersion": false, "sendAnonymousUsage": false},
            "entryPoints": {
                "http": {"address": site.http},
                "https": {"address": site.https, "http": {"tls": {"options": "default"}}},
            },
            "providers": {"file": {"filename": routes_file, "watch": false}},
            "serversTransport": {"maxIdleConnsPerHost": 320},
            "log": {"level": "ERROR"},
        });
        let settings_file = site.folder.join("traefik.yaml");
        fs::write(&settings_file, format!("{settings:#}"))?;
        command.arg(format!("--configFile={}", settings_file.display())).env("GOMAXPROCS", "1");
        Ok(())
    }
}
