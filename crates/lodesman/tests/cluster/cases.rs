//! The scenarios in `tests/cases`, with their objects stored by the API server.

use std::path::Path;

use lodesman_testkit::cases::Case;
use lodesman_testkit::cluster::{self, POD_IP};
use lodesman_testkit::{ConfigMap, IngressClass};

use crate::support::lodesman;

#[test]
fn every_routing_case_holds_through_the_api_server() {
    cluster::test(async |cluster| {
        cluster.api.apply(&IngressClass::NGINX).await;
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/routing");
        let mut differences = Vec::new();
        for case in Case::all_in(&folder).iter().filter(|case| !case.files_only) {
            println!("playing {}: {}", case.name(), case.about);
            let (_backends, services) = case.start_backends(POD_IP);
            for service in &services {
                cluster.api.apply(service).await;
            }
            let settings = case.settings.iter();
            let settings = settings.fold(ConfigMap::default(), |map, (key, to)| map.set(key, to));
            cluster.api.apply(&settings).await;
            let manifest = format!("--filename={}", case.manifest().display());
            cluster.kubectl(&["create", "--validate=false", &manifest]).await;

            // Asking at once also shows that a ready proxy has read everything.
            let proxy = lodesman(cluster).arguments(["--configmap", ConfigMap::REFERENCE]);
            differences.extend(case.differences(proxy.start().await.http_address()).await);

            cluster.kubectl(&["delete", "--wait=false", &manifest]).await;
            for service in &services {
                cluster.api.delete(service).await;
            }
        }
        assert!(differences.is_empty(), "checks failed:\n{}", differences.join("\n"));
    });
}
