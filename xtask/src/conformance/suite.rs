//! Builds the Go test in `conformance/`, gives it its flags, and reads the results from its log.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::ensure;
use lodesman_testkit::cluster::gateway_api::GO_MODULE;
use lodesman_testkit::cluster::{Cluster, LoadBalancer};
use lodesman_testkit::tools;

/// Which of the suite's tests to run. By default, it runs those of every feature that the
/// GatewayClass lists.
#[derive(clap::Args)]
pub struct Selection {
    /// Runs only the core tests, on the standard CRDs instead of the experimental ones
    #[arg(long)]
    core: bool,
    /// Runs only these tests, such as HTTPRouteWeight
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = test_name)]
    run_test: Vec<String>,
    /// Further flags for the suite, such as -debug
    #[arg(last = true)]
    flags: Vec<String>,
}

pub struct Suite {
    folder: PathBuf,
    selection: Selection,
}

impl Suite {
    /// The programs, the report and the log all go into `folder`.
    pub fn new(folder: &Path, selection: Selection) -> Self {
        Self { folder: folder.to_owned(), selection }
    }

    pub fn is_core_only(&self) -> bool {
        self.selection.core
    }

    /// Upstream's `echo-basic`, which nearly all of the suite's pods run.
    pub fn backend(&self) -> PathBuf {
        self.folder.join("bin/echo-basic")
    }

    pub fn build(&self) -> anyhow::Result<()> {
        eprintln!("Building the suite");
        go(&["test", "-c"], &self.program(), ".")?;
        go(&["build"], &self.backend(), "sigs.k8s.io/gateway-api/conformance/echo-basic")
    }

    /// Prints the totals, and returns a line for each thing that went wrong.
    pub async fn run(&self, cluster: &Cluster, class: &str) -> anyhow::Result<Vec<String>> {
        let log = self.folder.join("suite.log");
        let mut command = tokio::process::Command::from(cluster.command(self.program()));
        command.args(self.flags(class)).stdin(Stdio::null()).stdout(File::create(&log)?);
        let status = command.status().await?;

        let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
        let [passed, failed, skipped] = ["PASS", "FAIL", "SKIP"].map(|it| tests_with(it, &log));
        println!(
            "Tests: {} passed, {} failed, {} skipped for features that Lodesman does not list",
            passed.len(),
            failed.len(),
            skipped.len(),
        );
        let mut faults: Vec<_> = failed.iter().map(|test| format!("{test} failed")).collect();
        for test in self.selection.run_test.iter().map(String::as_str) {
            if skipped.contains(&test) {
                faults.push(format!("{test} was skipped"));
            } else if !passed.contains(&test) && !failed.contains(&test) {
                faults.push(format!("no test named {test} was run"));
            }
        }
        if faults.is_empty() && (!status.success() || passed.is_empty()) {
            faults.push(format!("the suite did not finish its tests ({status}): see suite.log"));
        }
        Ok(faults)
    }

    fn program(&self) -> PathBuf {
        self.folder.join("bin/suite")
    }

    fn flags(&self, class: &str) -> Vec<String> {
        let mut flags = Vec::from(FIXED_FLAGS.map(String::from));
        flags.extend([
            format!("-gateway-class={class}"),
            format!("-usable-address={}", LoadBalancer::SPARE_ADDRESS),
            format!("-report-output={}", self.folder.join("report.yaml").display()),
        ]);
        if self.selection.core {
            flags.push("-core".into());
        }
        if !self.selection.run_test.is_empty() {
            // The suite's own -run-test takes only one name, and ignores the class's features.
            flags.push(format!("-test.run=/^({})$", self.selection.run_test.join("|")));
        }
        flags.extend_from_slice(&self.selection.flags);
        flags
    }
}

const FIXED_FLAGS: [&str; 10] = [
    "-test.v",
    // The pods' tokens last for an hour.
    "-test.timeout=55m",
    // The tests that may run side by side spend most of their time waiting.
    "-test.parallel=8",
    // The whole cluster ends with the run.
    "-cleanup-base-resources=false",
    // It lies outside the load balancer's pool, in a range that is reserved for documentation.
    "-unusable-address=192.0.2.1",
    "-project=lodesman",
    concat!("-version=v", env!("CARGO_PKG_VERSION")),
    // The suite writes no report unless these are set, and the project has none of them.
    "-organization=none",
    "-url=none",
    "-contact=none",
];

fn go(subcommand: &[&str], output: &Path, package: &str) -> anyhow::Result<()> {
    let mut go = tools::GO.command()?;
    go.current_dir(GO_MODULE).args(subcommand).arg("-o").arg(output).arg(package);
    ensure!(go.status()?.success(), "`go {}` failed for {package}", subcommand.join(" "));
    Ok(())
}

fn test_name(name: &str) -> Result<String, &'static str> {
    let is_valid = !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric());
    is_valid.then(|| name.to_owned()).ok_or("a test's name has only letters and digits")
}

/// The tests that Go's log gives this result, without their subtests.
fn tests_with<'l>(result: &str, log: &'l str) -> Vec<&'l str> {
    let prefix = format!("--- {result}: TestConformance/");
    let tests = log.lines().filter_map(|line| line.trim_start().strip_prefix(&prefix));
    tests.filter_map(|rest| rest.split(' ').next()).filter(|name| !name.contains('/')).collect()
}

#[cfg(test)]
mod tests {
    use super::tests_with;

    #[test]
    fn results_are_read_for_whole_tests_only() {
        let log = "--- FAIL: TestConformance (9.00s)\n\
                   \x20   --- PASS: TestConformance/One (1.00s)\n\
                   \x20   --- FAIL: TestConformance/Two (2.00s)\n\
                   \x20       --- PASS: TestConformance/Two/first (0.00s)\n";
        assert_eq!(tests_with("PASS", log), ["One"]);
        assert_eq!(tests_with("FAIL", log), ["Two"]);
    }
}
