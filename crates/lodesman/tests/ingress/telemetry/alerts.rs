//! Runs the cases for the chart's alert rules with Prometheus's own tool.

use lodesman_testkit::tools;

#[test]
fn each_alert_fires_for_its_fault_and_for_no_near_miss() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ingress/telemetry/alerts.yaml");
    let output =
        tools::PROMTOOL.command().unwrap().args(["test", "rules", cases]).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
}
