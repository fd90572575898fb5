//! Compares `explain pod` with the results in `tests/cases/placements`, which were recorded from
//! kube-scheduler. A case for a release after 1.34 says that it was derived from the source instead.

use std::{fs, path::Path, process::Command};

use lodesman_testkit::placement::Placement;
use serde_json::Value;

#[test]
fn every_placement_case_holds() {
    check_cases("placements");
}

#[test]
fn every_device_case_holds() {
    check_cases("devices");
}

#[test]
fn explain_pod_names_the_devices_that_it_would_give_and_who_holds_the_others() {
    let explain = |format| {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/devices/count-and-taken.yaml");
        let mut command = Command::new(env!("CARGO_BIN_EXE_lodesman"));
        command.args(["explain", "pod", "p", "-f", file, "-o", format]);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let devices = serde_json::from_str::<Value>(&explain("json")).unwrap()["devices"].take();
    assert_eq!(devices["n1"]["chosen"][1]["device"], "gpu-1");
    let obstacles = devices["n2"]["obstacles"].as_array().unwrap();
    let held = obstacles.iter().filter_map(Value::as_str).find(|line| line.contains("held by"));
    let text = explain("text");
    assert!(text.contains("gpu.example.com/n1/gpu-1") && text.contains(held.unwrap()), "{text}");
}

fn check_cases(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(folder);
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
