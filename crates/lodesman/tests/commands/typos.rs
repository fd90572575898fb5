//! What `check` and `explain` say of a release's rules that don't do what they seem to.

use serde_json::json;

use crate::{CANARY, place, run};

#[test]
fn a_misspelt_name_fails_the_check_and_explain_shows_what_a_restart_would_serve() {
    let manifest = CANARY.replace("new: 20, old: 80", "New: 5, old: 95");
    let (line, column) = place(&manifest, "New: 5");
    let check = run("check -f app.yaml", &manifest);
    assert_eq!(check.status, Some(1));
    for words in [&format!("--> app.yaml:{line}:{column}\n"), "did you mean `new`?"] {
        assert!(check.stdout.contains(words), "{}", check.stdout);
    }

    let explain = run("explain request http://app.example.com/ -f app.yaml -o json", &manifest);
    let shares = &explain.json()["shares"];
    assert_eq!([&shares[0]["percent"], &shares[1]["percent"]], [95.0, 5.0]);
    assert!(explain.stderr.contains("did you mean `new`?"), "{}", explain.stderr);
}

#[test]
fn a_leftover_weight_and_a_gate_that_overrules_the_weights_are_warnings() {
    let gated = CANARY.replace("match-mode: pin", "match-mode: gate");
    for (manifest, words) in [
        (CANARY.replace("old: 80", "old: 80, retired: 0"), "`retired`"),
        (gated.replace("new: 20, old: 80", "new: 100, old: 0"), "`old` has the weight 0"),
    ] {
        let check = run("check -f - -o json", &manifest);
        assert_eq!((check.status, &check.json()["warnings"]), (Some(0), &json!(1)));
        assert!(check.stdout.contains(words), "{}", check.stdout);
    }
}
