//! Compares `explain pod` with the results in `tests/cases/placements`, which were recorded from
//! kube-scheduler.

use std::{fs, path::Path, process::Command};

use lodesman_testkit::placement::Placement;
use serde_json::Value;

#[test]
fn every_placement_case_holds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/placements");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name());
    let cases: Vec<_> = files
        .filter_map(|file| Some(file.to_str()?.strip_suffix(".expected.json")?.to_owned()))
        .collect();
    assert!(!cases.is_empty(), "no case in {}", folder.display());
    for case in cases {
        let file = |ending| folder.join(format!("{case}.{ending}"));
        let expected: Value =
            serde_json::from_slice(&fs::read(file("expected.json")).unwrap()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_lodesman"));
        command.args(["explain", "pod", expected["pod"].as_str().unwrap(), "-o", "json"]);
        command.arg("-f").arg(file("yaml"));
        if file("config.yaml").exists() {
            command.arg("--config").arg(file("config.yaml"));
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{case}: {}", String::from_utf8_lossy(&output.stderr));
        let mut ours = Placement::from_json(&serde_json::from_slice(&output.stdout).unwrap());
        // The cases do not record victims.
        ours.preemption = None;
        assert_eq!(ours, Placement::from_json(&expected), "{case}");
    }
}
