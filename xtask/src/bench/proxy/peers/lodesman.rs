//! Lodesman as installed, metrics included, but like its peers without an access log.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lodesman_testkit::{ConfigMap, Ingress, Manifest, Service};

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{
    NEW_PERCENT, OLD_PERCENT, REQUESTS_PER_CONNECTION, RULE_COOKIE, RULE_HEADER,
};

pub struct Lodesman(pub PathBuf);

impl Recipe for Lodesman {
    fn name(&self) -> &'static str {
        "Lodesman"
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        Ok(self.0.clone())
    }

    fn version_argument(&self) -> &'static str {
        "--version"
    }

    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()> {
        let ((header, header_value), (cookie, cookie_value)) = (RULE_HEADER, RULE_COOKIE);
        let rules = format!(
            r#"new: header("{header}", "{header_value}"), new: cookie("{cookie}", "{cookie_value}")"#
        );
        let ingress = Ingress::new("app")
            .prefix("/", "old")
            .prefix("/", "new")
            .annotation("service-match", &rules)
            .annotation("service-weight", &format!("new: {NEW_PERCENT}, old: {OLD_PERCENT}"))
            .annotation("lodesman/match-mode", "pin");
        let settings = ConfigMap::default()
            .set("disable-access-log", "true")
            .set("keep-alive-requests", &REQUESTS_PER_CONNECTION.to_string())
            .set("upstream-keepalive-requests", &REQUESTS_PER_CONNECTION.to_string());
        let old = Service::new("old").endpoint(site.old);
        let new = Service::new("new").endpoint(site.new);
        let documents = [ingress.render(), settings.render(), old.render(), new.render()];
        let file = site.folder.join("app.yaml");
        fs::write(&file, documents.join("---\n"))?;

        command
            .args(["ingress", "--workers", "1", "--configmap", ConfigMap::REFERENCE, "-f"])
            .arg(file)
            .args(["--bind-address", &site.http.ip().to_string()])
            .args(["--http-port", &site.http.port().to_string()])
            .args(["--https-port", &site.https.port().to_string()])
            .args(["--healthz-port", &site.admin.port().to_string()]);
        Ok(())
    }
}
