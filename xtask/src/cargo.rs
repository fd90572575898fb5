//! Runs cargo from inside xtask, which cargo itself started.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use serde_json::Value;

pub fn command() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Cargo set these variables to describe xtask. If they were passed on, build scripts that watch
    // them would rerun now, and again on the next ordinary build.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// The project's root folder.
pub fn workspace() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Builds `lodesman` as it is shipped, and returns where cargo put it.
pub fn build_release() -> anyhow::Result<PathBuf> {
    build(&["build", "--release", "--package", "lodesman"])
}

/// Builds the `lodesman` that `cargo xtask test` builds. A plain debug build would compile the
/// dependencies a second time, because the tests turn on more of their features.
pub fn build_for_tests() -> anyhow::Result<PathBuf> {
    build(&["test", "--workspace", "--test", "cluster", "--no-run"])
}

fn build(arguments: &[&str]) -> anyhow::Result<PathBuf> {
    let output = command()
        .args(arguments)
        .args(["--locked", "--message-format=json-render-diagnostics"])
        .stderr(Stdio::inherit())
        .output()?;
    anyhow::ensure!(output.status.success(), "the build failed");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "lodesman")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no program")
}
