//! Tests that changes to manifests take effect while the proxy serves.

use std::fs;
use std::os::unix::fs::symlink;

use lodesman_testkit::{Backend, ConfigMap, Ingress, Lodesman, Manifest, Request, Service};
use tempfile::TempDir;

use crate::{in_front_of, lodesman};

#[tokio::test]
async fn an_added_file_is_served_and_a_deleted_one_is_not() {
    let (app, ingress) = (Backend::echo("app"), Ingress::to("app"));
    let proxy = lodesman().with(&app).start().await;
    assert_eq!(proxy.get("/").await.status, 404);
    proxy.apply(&ingress);
    proxy.eventually_answers(&Request::get("/"), "app").await;
    proxy.delete(&app);
    proxy.eventually_answers(&Request::get("/"), "503").await;
    proxy.delete(&ingress);
    proxy.eventually_answers(&Request::get("/"), "404").await;
}

#[tokio::test]
async fn a_file_named_by_itself_may_be_overwritten_or_replaced_by_rename() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let folder = TempDir::new().unwrap();
    let (file, draft) = (folder.path().join("app.yaml"), folder.path().join("draft"));
    fs::write(&file, route_to("old").render()).unwrap();
    let proxy = lodesman().with(&old).with(&new).file(&file).start().await;
    // Twice each, since a watch on the file itself would survive only the first rename.
    for service in ["new", "old"] {
        fs::write(&draft, route_to(service).render()).unwrap();
        fs::rename(&draft, &file).unwrap();
        proxy.eventually_answers(&Request::get("/"), service).await;
    }
    for service in ["new", "old"] {
        fs::write(&file, route_to(service).render()).unwrap();
        proxy.eventually_answers(&Request::get("/"), service).await;
    }
}

#[tokio::test]
async fn the_symlink_swap_of_a_mounted_configmap_is_followed() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    for watched in ["", "app.yaml"] {
        let mount = TempDir::new().unwrap();
        let at = |name: &str| mount.path().join(name);
        let publish = |revision: &str, service| {
            fs::create_dir(at(revision)).unwrap();
            fs::write(at(revision).join("app.yaml"), route_to(service).render()).unwrap();
            symlink(revision, at("..data_tmp")).unwrap();
            fs::rename(at("..data_tmp"), at("..data")).unwrap();
        };
        publish("..1", "old");
        symlink("..data/app.yaml", at("app.yaml")).unwrap();
        let proxy = lodesman().with(&old).with(&new).file(&at(watched)).start().await;
        assert_eq!(proxy.get("/").await.outcome(), "old");
        for (previous, revision, service) in [("..1", "..2", "new"), ("..2", "..3", "old")] {
            publish(revision, service);
            fs::remove_dir_all(at(previous)).unwrap();
            proxy.eventually_answers(&Request::get("/"), service).await;
        }
    }
}

#[tokio::test]
async fn a_file_that_stops_parsing_is_reported_and_its_last_good_content_serves() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let proxy = lodesman().with(&old).with(&new).with(&route_to("old")).start().await;
    let file = proxy.file_of(&route_to("old"));
    fs::write(&file, "kind: Ingress\nmetadata:\n  name: a: b\n").unwrap();
    proxy.eventually_reports(&format!("{}:3:", file.file_name().unwrap().display())).await;
    catch_up(&proxy).await;
    assert_eq!(proxy.get("/").await.outcome(), "old");

    proxy.apply(&route_to("new"));
    proxy.eventually_answers(&Request::get("/"), "new").await;
}

#[tokio::test]
async fn a_truncated_file_keeps_its_objects() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    fs::write(proxy.file_of(&Ingress::to("app")), "").unwrap();
    catch_up(&proxy).await;
    assert_eq!(proxy.get("/").await.outcome(), "app");
}

#[tokio::test]
async fn an_open_connection_follows_an_endpoint_change() {
    let (first, second) = (Backend::echo("first"), Backend::echo("second"));
    let service = |pod: &Backend| Service::new("app").endpoint(pod.address());
    let proxy = lodesman().with(&service(&first)).with(&Ingress::to("app")).start().await;
    let mut open = proxy.client().await;
    assert_eq!(open.send(&Request::get("/")).await.outcome(), "first");
    proxy.apply(&service(&second));
    proxy.eventually_answers(&Request::get("/"), "second").await;
    assert_eq!(open.send(&Request::get("/")).await.outcome(), "second");
}

#[tokio::test]
async fn a_configmap_edit_reaches_routes_that_did_not_change() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let upload = Request::post("/").body(vec![b'x'; 2000]);
    assert_eq!(proxy.send(&upload).await.outcome(), "app");
    proxy.apply(&ConfigMap::default().set("proxy-body-size", "1k"));
    proxy.eventually_answers(&upload, "413").await;
    proxy.delete(&ConfigMap::default());
    proxy.eventually_answers(&upload, "app").await;
}

fn route_to(service: &str) -> Ingress {
    Ingress::new("app").prefix("/", service)
}

/// Returns once the proxy has seen every edit so far, by waiting for a later one.
async fn catch_up(proxy: &Lodesman) {
    proxy.apply(&Ingress::to("marker").host("marker.example.com"));
    proxy.eventually_answers(&Request::get("/").host("marker.example.com"), "503").await;
}
