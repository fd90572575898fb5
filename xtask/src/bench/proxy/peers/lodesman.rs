//! Lodesman as installed, metrics included.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lodesman_testkit::{ConfigMap, Ingress, Manifest, Secret, Service};

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{
    NEW_PERCENT, OLD_PERCENT, REQUESTS_PER_CONNECTION, RULE_COOKIE, RULE_HEADER,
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
        let ((header, header_value), (cookie, cookie_value)) = (RULE_HEADER, RULE_COOKIE);
        let rules = format!(
            r#"new: header("{header}", "{header_value}"), new: cookie("{cookie}", "{cookie_value}")"#
        );
        let ingresses = site.setup.routes.by_host().into_iter().map(|(host, paths)| {
            let add =
                |ingress: Ingress, path: &String| ingress.prefix(path, "old").prefix(path, "new");
            (paths.iter().fold(Ingress::new(&host).host(&host), add))
                .annotation("service-match", &rules)
                .annotation("service-weight", &format!("new: {NEW_PERCENT}, old: {OLD_PERCENT}"))
                .annotation("lodesman/match-mode", "pin")
                .render()
        });
        let settings = ConfigMap::default()
            .set("disable-access-log", &(!site.setup.logs).to_string())
            .set("keep-alive-requests", &REQUESTS_PER_CONNECTION.to_string())
            .set("upstream-keepalive-requests", &REQUESTS_PER_CONNECTION.to_string());
        let old = Service::new("old").endpoint(site.old);
        let new = Service::new("new").endpoint(site.new);
        let secret = Secret::tls("tls", site.certificate);
        let mut documents = vec![settings.render(), old.render(), new.render(), secret.render()];
        documents.extend(ingresses);
        let file = site.folder.join("app.yaml");
        fs::write(&file, documents.join("---\n"))?;

        command
            .args(["ingress", "--configmap", ConfigMap::REFERENCE, "-f"])
            .arg(file)
            .args(["--workers", &site.setup.workers.to_string()])
            // wrk names no host in its handshake.
            .args(["--default-ssl-certificate", "default/tls"])
            .args(["--bind-address", &site.http.ip().to_string()])
            .args(["--http-port", &site.http.port().to_string()])
            .args(["--https-port", &site.https.port().to_string()])
            .args(["--healthz-port", &site.admin.port().to_string()]);
        Ok(())
    }
}
