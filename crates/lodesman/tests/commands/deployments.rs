//! `check` on the annotations of a Deployment's canary.

use crate::{place, run};

const SHOP: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    lodesman/canary: 5,25
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: app, image: shop}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {selector: {app: shop}, ports: [{port: 80}]}
---
apiVersion: extensions/v1beta1
kind: Deployment
spec: {replicas: without the annotation this is not read}
"#;

#[test]
fn check_gives_a_canarys_errors_and_advice_with_their_lines() {
    let clean = run("check -f app.yaml", SHOP);
    assert!(
        clean.stdout.ends_with("0 errors, 0 warnings (2 objects loaded)\n"),
        "{}",
        clean.stdout
    );
    for (from, to, status, at, cause) in [
        ("5,25", "25,5", 1, "25,5", "above the one before"),
        (
            "{labels:",
            "{annotations: {lodesman/canary: 'true'}, labels:",
            1,
            "'true'",
            "pod template",
        ),
        ("maxUnavailable: 0", "maxUnavailable: 1", 0, "maxUnavailable", "`maxUnavailable: 0`"),
        ("ports:", "publishNotReadyAddresses: true, ports:", 0, "5,25", "reach the held pods"),
        ("{app: shop}, ports", "{app: cart}, ports", 0, "5,25", "no Service selects"),
    ] {
        let manifest = SHOP.replace(from, to);
        let run = run("check -f app.yaml", &manifest);
        let line = format!("app.yaml:{}:", place(&manifest, at).0);
        assert!(run.stdout.contains(cause) && run.stdout.contains(&line), "{to}: {}", run.stdout);
        assert_eq!(run.status, Some(status), "{to}");
    }
}
