//! The commands that answer and exit, through the built binary.

#![cfg(test)]

mod capacity;
mod defaults;
mod deployments;
mod gateway;
mod guards;
mod newer;
mod placements;
mod profiles;
mod scheduling;
mod stickiness;
mod typos;
mod verdicts;
mod what_if;

use std::{
    fs,
    io::{self, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const CANARY: &str = include_str!("../../../../examples/canary.yaml");

struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("JSON on stdout")
    }
}

/// Runs outside the checkout, with `manifest` both in `app.yaml` and on standard input.
fn run_to(stdout: Stdio, arguments: &str, manifest: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.yaml"), manifest).unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_lodesman"))
        .args(arguments.split_whitespace())
        .current_dir(&folder)
        .env("TMPDIR", folder.path())
        .env("CONTROLLER_NAMESPACE", "ingress-nginx")
        .env_remove("CLICOLOR_FORCE")
        .stdin(Stdio::piped())
        .stdout(stdout)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that does not read it may already have exited.
    _ = child.stdin.take().unwrap().write_all(manifest.as_bytes());
    let output = child.wait_with_output().unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "files were left behind");
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(!stdout.contains('\x1b') && !stderr.contains('\x1b'), "a pipe got colour");
    Run { status: output.status.code(), stdout, stderr }
}

fn run(arguments: &str, manifest: &str) -> Run {
    run_to(Stdio::piped(), arguments, manifest)
}

/// The line and column at which `needle` first stands.
fn place(text: &str, needle: &str) -> (usize, usize) {
    let find = |(index, line): (usize, &str)| Some((index + 1, line.find(needle)? + 1));
    text.lines().enumerate().find_map(find).unwrap()
}

#[test]
fn the_example_is_clean_from_a_file_a_folder_and_standard_input() {
    for path in ["app.yaml", ".", "-", "/dev/stdin"] {
        let run = run(&format!("check -f {path}"), CANARY);
        assert!(run.stdout.ends_with("\n0 errors, 0 warnings (5 objects loaded)\n"), "{path}");
        assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    }
}

#[test]
fn check_points_inside_a_broken_annotation() {
    let manifest = CANARY.replace("new: cookie(", "new: biscuit(");
    let (line, column) = place(&manifest, "biscuit");
    let text = run("check -f app.yaml", &manifest);
    assert_eq!(text.status, Some(1));
    assert!(text.stdout.contains(&format!("--> app.yaml:{line}:{column}\n")), "{}", text.stdout);

    let scripted = run("check -f app.yaml -n shop -o json", &manifest);
    let verdict = scripted.json();
    assert_eq!((scripted.status, &verdict["errors"]), (Some(1), &json!(1)));
    let keys = ["severity", "kind", "namespace", "name", "file", "line", "column"];
    let found: Value = keys.iter().map(|key| verdict["diagnostics"][0][key].clone()).collect();
    assert_eq!(found, json!(["error", "Ingress", "shop", "app", "app.yaml", line, column]));
}

#[test]
fn warnings_alone_pass_the_check() {
    let run = run("check -f - -o json", &CANARY.replace("ingressClassName", "ingresClassName"));
    assert_eq!((run.status, &run.json()["warnings"]), (Some(0), &json!(1)));
    assert_eq!(run.json()["diagnostics"][0]["help"], "did you mean `ingressClassName`?");
}

#[test]
fn a_file_that_does_not_parse_is_exit_1_with_its_place() {
    let ingress = "ingress --bind-address 127.0.0.1 --http-port 0 --https-port 0 --healthz-port 0";
    for command in ["check", "explain request http://a/", ingress] {
        let run = run(&format!("{command} -f app.yaml"), "kind: Ingress\nspec: a: b\n");
        assert_eq!(run.status, Some(1), "{command}");
        assert!((run.stdout + &run.stderr).contains("app.yaml:2:8"), "{command}");
    }
}

#[test]
fn explain_gives_the_rule_the_shares_and_the_endpoints() {
    let anyone = run("explain request app.example.com/cart?a#b -f app.yaml", CANARY);
    let expected = "\
Request  GET http://app.example.com/cart?a
Route    app.example.com / (Prefix), from Ingress default/app
Rule     none matches
Shares      80%  default/old:80  127.0.0.1:9001
            20%  default/new:80  127.0.0.1:9002
Outcome  forwarded over HTTP as /cart?a
";
    assert_eq!((anyone.status, &*anyone.stdout, &*anyone.stderr), (Some(0), expected, ""));

    let flags = "-X POST -H Host:app.example.com -H Cookie:ring=staff -f - -o json";
    let staff = run(&format!("explain request http://[::1]:8080 {flags}"), CANARY).json();
    assert_eq!(staff["rule"], r#"new: cookie("ring", "staff")"#);
    assert_eq!(staff["shares"][1]["percent"], 100.0);
}

#[test]
fn explain_names_the_routes_that_lost_and_counts_404_as_an_answer() {
    let manifest = CANARY.replacen("path: /\n", "path: /old\n", 1);
    let lost = run("explain request http://app.example.com/old/a -f -", &manifest).stdout;
    assert!(lost.contains("Lost     app.example.com / (Prefix)"), "{lost}");
    assert!(lost.contains("/old is a longer prefix"), "{lost}");

    let unknown = run("explain request http://other.example.com/ -f - -o json", CANARY);
    assert_eq!((unknown.status, &unknown.json()["outcome"]["status"]), (Some(0), &json!(404)));
}

#[test]
fn the_routing_flags_are_honoured() {
    let explain = |flags: &str, manifest: &str| {
        run(&format!("explain request app.example.com -f - -o json {flags}"), manifest).json()
    };
    let renamed = CANARY.replace("nginx.ingress.kubernetes.io", "example.com");
    assert_eq!(explain("--annotations-prefix example.com", &renamed)["shares"][1]["percent"], 20.0);
    let edge = CANARY.replace("ingressClassName: nginx", "ingressClassName: edge");
    assert_eq!(explain("", &edge)["outcome"]["status"], 404);
    assert_eq!(explain("--ingress-class edge", &edge)["route"]["ingress"], "default/app");
    let fallback = explain("--default-backend-service default/new", &edge);
    assert_eq!(fallback["shares"][0]["service"], "default/new");
}

#[test]
fn bad_usage_is_exit_2() {
    for arguments in [
        "",
        "ingress -f - --workers 0",
        "check -f - -o xml",
        "check -f - -n Shop",
        "check -f - --configmap settings",
        "explain request ftp://a/ -f -",
        "explain request http:///a -f -",
        "explain request http:/a/ -f -",
        "explain request a:80a -f -",
        "explain request http://a/ -H cookie -f -",
        "explain pod a/b/c -f -",
        "explain pod -f -",
        "simulate -f - --seed any",
        "completions cmd",
    ] {
        let run = run(arguments, CANARY);
        assert_eq!((run.status, &*run.stdout), (Some(2), ""), "{arguments}");
    }
}

#[test]
fn there_is_help_with_examples_a_version_and_completions() {
    for command in [
        "",
        "demo",
        "ingress",
        "check",
        "explain request",
        "explain pod",
        "simulate",
        "release",
        "release status",
        "release shift",
        "release promote",
        "release rollback",
        "release run",
        "release ui",
        "release retry",
        "release controller",
        "release open-gates",
        "completions",
    ] {
        assert!(run(&format!("{command} --help"), "").stdout.contains("Examples:"), "{command}");
    }
    assert_eq!(run("--version", "").stdout, format!("lodesman {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        assert!(
            run(&format!("completions {shell}"), "").stdout.contains("healthz-port"),
            "{shell}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for arguments in ["check -f -", "explain request a -f - -o json", "completions bash", "demo"] {
        let (_, closed) = io::pipe().unwrap();
        let run = run_to(closed.into(), arguments, CANARY);
        assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{arguments}");
    }
}

#[test]
fn the_demo_measures_what_it_configured_and_exits() {
    let run = run("demo", "");
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    let (first_act, rest) = run.stdout.split_once("A release, from one Ingress").unwrap();
    let mut unread = first_act;
    for expected in [
        "lodesman/canary: \"5,25,50\"",
        "Kubernetes is simulated",
        "step 1 of 3 at 5%",
        "step 2 of 3 at 25%",
        "step 3 of 3 at 50%",
        "CanaryPassed",
        "All 4 pods run web:2 now",
        "none failed",
        "held, with web:3",
        "failed in step 1 at 5%",
        "--to-revision=2",
        "Of the next 100, web:2 answered 100",
    ] {
        let found = unread.split_once(expected);
        unread = found.unwrap_or_else(|| panic!("no {expected:?} in its place: {first_act}")).1;
    }
    let rows =
        rest.lines().filter(|line| line.matches('%').count() == 4 && line.ends_with(['█', '░']));
    let shares: Vec<Vec<_>> = rows
        .map(|row| row.split_whitespace().filter_map(|w| w.strip_suffix('%')).collect())
        .collect();
    let expected = [["100", "0"], ["0", "100"], ["20", "80"], ["100", "0"], ["0", "100"]];
    assert_eq!(shares, expected.map(|share| share.repeat(2)), "{}", run.stdout);
    let (_, last_act) = run.stdout.split_once("failed: v2 at").unwrap();
    assert!(last_act.contains("rolled back to v1"), "{last_act}");
}
