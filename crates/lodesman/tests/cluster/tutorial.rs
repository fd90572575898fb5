//! Follows `docs/first-canary.md` on a real control plane, so that the tutorial stays true.
//!
//! Each `$ ` line of a `console` block is run by bash, and must print the lines that follow it.
//! A comment on the line before a block changes that: see [`Expectation`]. The page's `sh` block,
//! which reaches an installed Lodesman, is not run: the test starts the proxy and the release
//! controller, and sets `ADDRESS`.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use lodesman_testkit::cluster::{self, Cluster, ReleaseController};
use lodesman_testkit::{IngressClass, Lodesman, Process, eventually, eventually_equals, tools};
use serde_json::json;

use crate::support::{BINARY, lodesman};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PODS: &str = "/api/v1/namespaces/default/pods";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

#[test]
fn the_first_canary_goes_as_the_tutorial_says() {
    cluster::test(async |cluster| {
        let page = fs::read_to_string(format!("{ROOT}/docs/first-canary.md")).unwrap();
        let examples = examples_in(&page);
        for form in ["release status deploy/", "release run"] {
            let releases = examples.iter().filter(|example| example.command.contains(form));
            assert_eq!(releases.count(), 2, "`{form}` shows a good release and a bad one");
        }

        let proxy = install(cluster).await;
        cluster.run_workloads().await;
        let _controller =
            ReleaseController::start(cluster, BINARY, &[proxy.healthz_address()]).await;
        let mut second_terminal = None;
        for example in &examples {
            let mut shell = shell(cluster, &proxy, example.command);
            if example.expectation == Expectation::KeepsRunning {
                second_terminal = Some(Process::spawn(&mut shell));
            } else {
                example.check(&mut shell).await;
                assert!(second_terminal.iter_mut().all(Process::is_running));
            }
            if example.command.starts_with("kubectl wait") {
                wait_for_endpoints(cluster).await;
            }
        }
    });
}

/// A command of the tutorial, and what the page says that it prints.
struct Example<'p> {
    command: &'p str,
    output: Vec<&'p str>,
    expectation: Expectation,
}

#[derive(Clone, Copy, PartialEq)]
enum Expectation {
    /// The command succeeds and prints exactly the page's lines, however they are spaced.
    Exact,
    /// The command exits with this status and prints the page's lines in order. Measured figures,
    /// times and hashes may differ, and a slow machine may add lines about waiting.
    Similar { status: i32 },
    /// The reader leaves the command running in a second terminal, until the next such command.
    KeepsRunning,
}

fn examples_in(page: &str) -> Vec<Example<'_>> {
    let mut examples: Vec<Example> = Vec::new();
    let mut lines = page.lines();
    let mut previous = "";
    while let Some(line) = lines.next() {
        if line == "```console" {
            let expectation = match previous {
                "" => Expectation::Exact,
                "<!-- test: output varies -->" => Expectation::Similar { status: 0 },
                "<!-- test: output varies, exits 1 -->" => Expectation::Similar { status: 1 },
                "<!-- test: keeps running -->" => Expectation::KeepsRunning,
                other => panic!("{other:?} stands before a console block"),
            };
            for line in lines.by_ref().take_while(|line| *line != "```") {
                match line.strip_prefix("$ ") {
                    Some(command) => {
                        examples.push(Example { command, output: Vec::new(), expectation });
                    }
                    None => examples.last_mut().unwrap().output.push(line),
                }
            }
        }
        previous = line;
    }
    examples
}

impl Example<'_> {
    async fn check(&self, shell: &mut Command) {
        let expected = self.output.iter().copied();
        if let Expectation::Similar { status } = self.expectation {
            let output = cluster::run(shell).await;
            println!("$ {}\n{}{}", self.command, output.stdout, output.stderr);
            assert_eq!(output.status.code(), Some(status), "{}", self.command);
            let mut printed =
                output.stdout.lines().chain(output.stderr.lines()).map(before_measurements);
            for line in expected {
                let wanted = before_measurements(line);
                assert!(printed.any(|line| line == wanted), "{line:?} was not printed");
            }
            return;
        }
        let expected: Vec<_> = expected.map(evenly_spaced).collect();
        let mut print = async || -> Vec<_> {
            cluster::run(shell).await.success().lines().map(evenly_spaced).collect()
        };
        if self.command.starts_with("curl ") {
            // kubectl returns before the proxy has seen the change, and no reader types that fast.
            eventually_equals(self.command, expected, print).await;
        } else {
            assert_eq!(print().await, expected, "{}", self.command);
        }
    }
}

fn evenly_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Cuts a line where its measurements begin, as at `57` in `Step 1 of 3 passed: 57 requests`. It
/// also drops timestamps, and the hash in a revision's name.
fn before_measurements(line: &str) -> Vec<&str> {
    let words = line.split_whitespace().filter(|word| word.parse::<jiff::Timestamp>().is_err());
    let words: Vec<_> =
        words.map(|word| if word.starts_with("blog-") { "blog-HASH" } else { word }).collect();
    let is_count = |pair: &[&str]| pair[0].ends_with([':', ',']) && pair[1].parse::<u64>().is_ok();
    let end = words.windows(2).position(is_count).map_or(words.len(), |index| index + 1);
    words[..end].to_vec()
}

/// The reader's terminal: in the repository's root, with the programs on `PATH`.
fn shell(cluster: &Cluster, proxy: &Lodesman, command: &str) -> Command {
    let programs = [BINARY.into(), tools::KUBECTL.path().unwrap(), tools::CURL.path().unwrap()];
    let folders = programs.iter().map(|program| program.parent().unwrap());
    let path = env::join_paths(folders.chain(["/usr/bin", "/bin"].map(Path::new))).unwrap();
    let mut shell = cluster.command("bash");
    shell.args(["-o", "pipefail", "-c", command]).current_dir(ROOT).env("PATH", path);
    shell.env("ADDRESS", proxy.http_address().to_string()).env("no_proxy", "*");
    shell
}

/// Stands in for the chart: the class, a proxy, and the Pod by which `lodesman release` finds it.
async fn install(cluster: &Cluster) -> Lodesman {
    let ip = Ipv4Addr::new(10, 244, 0, 10);
    cluster.api.apply(&IngressClass::NGINX).await;
    let proxy = lodesman(cluster).bind(ip).start().await;
    let metadata = json!({"name": "default", "namespace": "default"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    cluster.api.apply(&account).await;
    let labels =
        json!({"app.kubernetes.io/name": "lodesman", "app.kubernetes.io/component": "controller"});
    let ports = json!([{"name": "healthz", "containerPort": proxy.healthz_address().port()}]);
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "controller", "namespace": "default", "labels": labels},
        "spec": {
            // No scheduler has this name, so the test's kubelet leaves the pod alone.
            "schedulerName": "none",
            "containers": [{"name": "controller", "image": "lodesman", "ports": ports}],
        },
    });
    cluster.api.create(&pod).await;
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status =
        json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": ready});
    cluster.api.patch(&format!("{PODS}/controller/status"), &json!({"status": status})).await;
    // The release commands list replicas from the API server's cache.
    let cached = format!("{PODS}?resourceVersion=0&fieldSelector=status.podIP%3D{ip}");
    eventually("the pod is cached", async || !cluster.api.list(&cached).await.is_empty()).await;
    proxy
}

/// A Deployment can be available a moment before its Service lists the pods.
async fn wait_for_endpoints(cluster: &Cluster) {
    eventually("the shop's pods are ready endpoints", async || {
        let pods = cluster.api.list(&format!("{PODS}?labelSelector=app%3Dshop")).await;
        let slices = cluster.api.list(SLICES).await;
        let endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten();
        let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true);
        pods.iter().all(|pod| ready.clone().any(|it| it["addresses"][0] == pod["status"]["podIP"]))
    })
    .await;
}
