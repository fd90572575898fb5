//! The scenarios in `tests/cases`, whose README describes their format.

use std::path::Path;

use lodesman_testkit::cases::play_from_files;

use crate::BINARY;

#[tokio::test]
async fn every_routing_case_holds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/routing");
    play_from_files(Path::new(BINARY), &folder).await;
}
