//! `cargo xtask dist`: packs the release binary and the files that ship with it into a reproducible
//! archive.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use clap::Args;
use tempfile::TempDir;

use crate::cargo::{self, workspace};

#[derive(Args)]
pub struct Dist {
    /// Packs this binary instead of making a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,

    /// Where the archive goes [default: target/dist]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

impl Dist {
    pub fn run(self) -> anyhow::Result<()> {
        let binary = self.binary.map_or_else(cargo::build_release, Ok)?;
        let output = self.output.unwrap_or_else(|| workspace().join("target/dist"));
        println!("{}", pack(&binary, &output)?.display());
        Ok(())
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CONTENTS: [&str; 5] = ["LICENSE", "README.md", "charts", "docs", "examples"];
/// Each shell, and the file name that it looks for.
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "lodesman.bash"), ("fish", "lodesman.fish"), ("zsh", "_lodesman")];

fn pack(binary: &Path, output: &Path) -> anyhow::Result<PathBuf> {
    let name = format!("lodesman-{VERSION}-{ARCH}-{OS}");
    let stage = TempDir::new()?;
    gather(binary, &stage.path().join(&name))?;

    fs::create_dir_all(output).with_context(|| format!("cannot create {}", output.display()))?;
    let file = format!("{name}.tar.gz");
    let archive = output.canonicalize()?.join(&file);
    // No owner or timestamp goes into the archive, so the same files always give the same checksum.
    stdout_of(
        Command::new("tar")
            .current_dir(&stage)
            .args(["--sort=name", "--mtime=2000-01-01 00:00Z", "--mode=u+w,go=rX"])
            .args(["--owner=0", "--group=0", "--numeric-owner", "--create", "--gzip", "--file"])
            .arg(&archive)
            .arg(&name),
    )?;
    let checksum = stdout_of(Command::new("sha256sum").current_dir(output).arg(&file))?;
    fs::write(output.join(format!("{file}.sha256")), checksum)?;
    Ok(archive)
}

fn gather(binary: &Path, folder: &Path) -> anyhow::Result<()> {
    let completions = folder.join("completions");
    fs::create_dir_all(&completions)?;
    let program = folder.join("lodesman");
    // Not `fs::copy`: a child forked meanwhile would hold the file open, and it could not be run.
    stdout_of(Command::new("cp").arg("--").arg(binary).arg(&program))?;
    let version = stdout_of(Command::new(&program).arg("--version"))?;
    ensure!(
        version.split_whitespace().take(2).eq(["lodesman", VERSION]),
        "{} is not lodesman {VERSION}: it says {:?}",
        binary.display(),
        version.lines().next().unwrap_or_default(),
    );
    for (shell, file) in COMPLETIONS {
        let script = stdout_of(Command::new(&program).args(["completions", shell]))?;
        fs::write(completions.join(file), script)?;
    }
    stdout_of(Command::new("cp").current_dir(workspace()).arg("-R").args(CONTENTS).arg(folder))?;
    Ok(())
}

fn stdout_of(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_archive_is_complete_repeatable_and_matches_its_checksum() {
        let folder = TempDir::new().unwrap();
        let binary = program_saying(&folder, VERSION);
        let archive = pack(&binary, &folder.path().join("first")).unwrap();
        let again = pack(&binary, &folder.path().join("second")).unwrap();
        assert!(fs::read(&archive).unwrap() == fs::read(again).unwrap(), "the archives differ");

        let listing = stdout_of(Command::new("tar").arg("-tf").arg(&archive)).unwrap();
        let files: Vec<_> = listing.lines().map(|line| line.split_once('/').unwrap().1).collect();
        for file in [
            "lodesman",
            "LICENSE",
            "README.md",
            "charts/lodesman/Chart.yaml",
            "completions/_lodesman",
            "docs/install.md",
            "examples/canary.yaml",
        ] {
            assert!(files.contains(&file), "no {file} in {files:?}");
        }
        let mut check = Command::new("sha256sum");
        check.current_dir(archive.parent().unwrap()).arg("--check");
        let verdict = stdout_of(check.arg(archive.with_extension("gz.sha256"))).unwrap();
        assert!(verdict.contains(".tar.gz: "), "{verdict}");
    }

    #[test]
    fn a_binary_of_another_version_is_refused() {
        let folder = TempDir::new().unwrap();
        let error = pack(&program_saying(&folder, "0.0.0"), folder.path()).unwrap_err();
        assert!(error.to_string().ends_with(r#"it says "lodesman 0.0.0""#), "{error}");
    }

    fn program_saying(folder: &TempDir, version: &str) -> PathBuf {
        let path = folder.path().join("program");
        fs::write(&path, format!("#!/bin/sh\necho lodesman {version}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }
}
