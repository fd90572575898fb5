//! Follows `docs/first-canary.md` on a real control plane, so that the tutorial stays true.
//!
//! Each `$ ` line of a `console` block is run by bash, and must print the lines that follow it.
//! A comment on the line before a block changes that: see [`Expectation`]. The page's `sh` block,
//! which reaches an installed Lodesman, is not run: the test starts the proxy and sets `ADDRESS`.

use std::collections::hash_map::{Entry, HashMap};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Backend, IngressClass, Lodesman, Process, body, eventually, eventually_equals, tools,
};
use serde_json::{Value, json};

use crate::support::{BINARY, lodesman};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PODS: &str = "/api/v1/namespaces/default/pods";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";

#[test]
fn the_first_canary_goes_as_the_tutorial_says() {
    cluster::test(async |cluster| {
        let page = fs::read_to_string(format!("{ROOT}/docs/first-canary.md")).unwrap();
        let examples = examples_in(&page);
        let runs = examples.iter().filter(|example| example.command.contains("release run"));
        assert_eq!(runs.count(), 2, "the page shows a promotion and a rollback");

        let proxy = install(cluster).await;
        cluster.run_workloads().await;
        let mut containers = HashMap::new();
        let mut other_terminals = Vec::new();
        for example in &examples {
            let mut shell = shell(cluster, &proxy, example.command);
            if example.expectation == Expectation::KeepsRunning {
                other_terminals.push(Process::spawn(&mut shell));
            } else {
                example.check(&mut shell).await;
                start_containers(cluster, &mut containers).await;
            }
        }
        assert!(other_terminals.iter_mut().all(Process::is_running));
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
    /// The command exits with this status and prints the page's lines in order. Measured figures
    /// may differ, and a slow machine may add lines about waiting.
    Similar { status: i32 },
    /// The reader leaves the command running in another terminal.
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
            let mut printed = output.stdout.lines().map(before_measurements);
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

/// Cuts a line where its measurements begin, as at `57` in `Step 1 of 3 passed: 57 requests`.
fn before_measurements(line: &str) -> Vec<&str> {
    let words: Vec<_> = line.split_whitespace().collect();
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

/// The test cluster runs no images, so this serves each new pod of the shop at the pod's address.
async fn start_containers(cluster: &Cluster, running: &mut HashMap<IpAddr, Backend>) {
    for pod in cluster.api.list(&format!("{PODS}?labelSelector=app%3Dshop")).await {
        let Some(address) = pod["status"]["podIP"].as_str() else { continue };
        let ip = address.parse().unwrap();
        if let Entry::Vacant(entry) = running.entry(ip) {
            entry.insert(http_echo(ip, &pod["spec"]["containers"][0]));
            // A Deployment can be available a moment before its Service lists the pods.
            eventually("the pod is an endpoint", async || {
                let slices = cluster.api.list(SLICES).await;
                let endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array());
                endpoints.flatten().any(|endpoint| endpoint["addresses"][0] == address)
            })
            .await;
        }
    }
}

/// Answers as `hashicorp/http-echo` does with the container's arguments.
fn http_echo(ip: IpAddr, container: &Value) -> Backend {
    let arguments = container["args"].as_array().unwrap();
    let flag = |name: &str| arguments.iter().find_map(|one| one.as_str()?.strip_prefix(name));
    let port = flag("-listen=:").unwrap().parse().unwrap();
    let status: u16 = flag("-status-code=").unwrap_or("200").parse().unwrap();
    let text = flag("-text=").unwrap().to_owned();
    Backend::named(&text).on(ip).port(port).serve(move |_| {
        let line = body::whole(format!("{text}\n"));
        async move { http::Response::builder().status(status).body(line).unwrap() }
    })
}
