//! Tests the scenarios in `tests/cases`, whose README describes their format.

use std::fs;
use std::path::Path;

use lodesman_testkit::cases::play_from_files;
use lodesman_testkit::{HOST, Ingress, Manifest};
use serde_json::json;
use tempfile::TempDir;

use crate::BINARY;

#[tokio::test]
async fn every_routing_case_holds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/routing");
    play_from_files(Path::new(BINARY), &folder).await;
}

#[tokio::test]
async fn every_annotation_case_holds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/annotations");
    play_from_files(Path::new(BINARY), &folder).await;
}

#[tokio::test]
#[should_panic(expected = r#"service is "right", expected "wrong""#)]
async fn a_case_with_a_wrong_expectation_fails() {
    let cases = TempDir::new().unwrap();
    let case = cases.path().join("mistaken");
    let expect = json!({
        "about": "the harness itself can fail",
        "services": ["right", "wrong"],
        "checks": [{"request": {"host": HOST, "path": "/"}, "expect": {"service": "wrong"}}],
    });
    fs::create_dir(&case).unwrap();
    fs::write(case.join("ingress.yaml"), Ingress::to("right").render()).unwrap();
    fs::write(case.join("expect.json"), expect.to_string()).unwrap();
    play_from_files(Path::new(BINARY), cases.path()).await;
}
