//! Gateway API's CRDs, which a cluster does not have until somebody installs them.
//!
//! They are read from upstream's Go module, at the version that `conformance/go.mod` requires, so
//! the tests and the conformance suite always agree and the project holds no copy.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::Value;

use super::Api;
use crate::{Request, eventually, tools};

/// The folder of the project's Go module.
pub const GO_MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../conformance");

/// Which set of CRDs to install. The experimental ones have more fields.
#[derive(Clone, Copy)]
pub enum Channel {
    Standard,
    Experimental,
}

/// Where Go keeps upstream's module. It is downloaded if need be, which a sandbox cannot do.
pub fn fetch() -> anyhow::Result<PathBuf> {
    let mut go = tools::GO.command()?;
    go.current_dir(GO_MODULE).args(["mod", "download", "-json", UPSTREAM]);
    let output = go.output().with_context(|| format!("cannot run go in {GO_MODULE}"))?;
    let module: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match module["Dir"].as_str() {
        Some(folder) if output.status.success() => Ok(folder.into()),
        _ => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let cause = module["Error"].as_str().unwrap_or(stderr.trim());
            bail!("cannot download the Go module {UPSTREAM}: {cause}")
        }
    }
}

/// Applies the CRDs, and waits until their kinds are served.
pub(super) async fn install(api: &Api, channel: Channel) {
    let module = fetch().unwrap_or_else(|error| panic!("{error:#}"));
    let folder = module.join(match channel {
        Channel::Standard => "config/crd/standard",
        Channel::Experimental => "config/crd/experimental",
    });
    for plural in PLURALS {
        let definition = fs::read(folder.join(format!("{GROUP}_{plural}.yaml"))).expect("a CRD");
        let target = format!("{DEFINITIONS}/{plural}.{GROUP}?fieldManager=test&force=true");
        let request = Request::new("PATCH", &target)
            .header("content-type", "application/apply-patch+yaml")
            .body(definition);
        let reply = api.send(request).await.expect("an answer from the API server");
        assert!(reply.status < 300, "the API server refused {plural}: {}", reply.text());
    }
    for plural in PLURALS {
        eventually(&format!("{plural} are served"), async || {
            let is_discovered = |text: String| text.contains(&format!("\"{plural}\""));
            read(api, &format!("/apis/{GROUP}/v1")).await.is_some_and(is_discovered)
                && read(api, &format!("/apis/{GROUP}/v1/{plural}")).await.is_some()
        })
        .await;
    }
}

const UPSTREAM: &str = "sigs.k8s.io/gateway-api";
const GROUP: &str = "gateway.networking.k8s.io";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PLURALS: [&str; 10] = [
    "gatewayclasses",
    "gateways",
    "listenersets",
    "httproutes",
    "grpcroutes",
    "tlsroutes",
    "tcproutes",
    "udproutes",
    "referencegrants",
    "backendtlspolicies",
];

async fn read(api: &Api, path: &str) -> Option<String> {
    let reply = api.send(Request::get(path)).await.ok()?;
    (reply.status == 200).then(|| reply.text())
}
