//! Private network, process and mount namespaces, entered by running this program again.
//!
//! The second run is process 1 there, so when it ends the kernel kills all that it started and
//! frees its temporary files. It ends with the first run, whose pipe it holds as stdin.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{self, Command, Stdio};
use std::sync::{LazyLock, Once};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, ensure};

use super::gateway_api;
use crate::tools;

/// Runs this program again inside a sandbox, with the same arguments. Returns only there: the
/// first run exits with the second's status.
///
/// The sandbox has no network, so build and install before the call.
pub fn isolate() -> anyhow::Result<()> {
    if is_inside() {
        return furnish();
    }
    let mut child = command()?.args(env::args_os().skip(1)).spawn()?;
    let _lifeline = child.stdin.take();
    process::exit(child.wait()?.code().unwrap_or(1))
}

pub(super) fn test(body: impl FnOnce()) {
    if is_inside() {
        furnish().unwrap_or_else(|error| panic!("{error:#}"));
        body();
        println!("{PASSED}");
        return;
    }
    // The test harness names each test's thread after it.
    let name = thread::current().name().expect("a test's thread").to_owned();
    let mut command = command().unwrap_or_else(|error| panic!("{error:#}"));
    let _turn = take_turn();
    let (mut reader, writer) = io::pipe().unwrap();
    command.args([&name, "--exact", "--nocapture"]);
    let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    // It holds the pipe's writing end, which would keep the read below from ending.
    drop(command);
    let _lifeline = child.stdin.take();
    let mut output = Vec::new();
    reader.read_to_end(&mut output).unwrap();
    let (status, output) = (child.wait().unwrap(), String::from_utf8_lossy(&output));
    // Indented, so that the second run's verdicts are not taken for this one's.
    output.lines().for_each(|line| println!("    {line}"));
    assert!(status.success(), "{name} failed in its sandbox");
    assert!(output.contains(PASSED), "{name} did not run in its sandbox");
}

/// Whether this is the second run, which has no network.
pub fn is_inside() -> bool {
    env::var_os(MARKER).is_some() && process::id() == 1
}

pub(super) fn mount_tmpfs(folder: &str) -> anyhow::Result<()> {
    succeed(tools::MOUNT.command()?.args(["--no-mtab", "-t", "tmpfs", "tmpfs", folder]))
}

/// Runs `ip`, which must never change the machine's own network.
pub(super) fn ip(arguments: &str) -> anyhow::Result<()> {
    ensure!(is_inside(), "the network can be changed only inside a sandbox");
    succeed(tools::IP.command()?.args(arguments.split(' ')))
}

const MARKER: &str = "LODESMAN_SANDBOX";
const PASSED: &str = "passed in its sandbox";
const SCRATCH: &str = "/dev/shm";

/// What would lead a program away from the test cluster.
const FOREIGN_VARIABLES: [&str; 8] = [
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "KUBECONFIG",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "POD_NAME",
    "POD_NAMESPACE",
];

fn command() -> anyhow::Result<Command> {
    for tool in tools::CLUSTER {
        tool.path()?;
    }
    // Most tests do without these CRDs, so only those that install them fail if they are missing.
    static FETCH: Once = Once::new();
    FETCH.call_once(|| {
        if let Err(error) = gateway_api::fetch() {
            eprintln!("warning: Gateway API's CRDs are not available: {error:#}");
        }
    });
    let mut command = unshare()?;
    command.arg(this_program()).env(MARKER, "1").env("TMPDIR", SCRATCH).stdin(Stdio::piped());
    for name in FOREIGN_VARIABLES {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    Ok(command)
}

/// A path that children can run even after a rebuild has replaced this program's file.
fn this_program() -> String {
    // Unlike the file that it copies, a duplicate stays open in children.
    static PROGRAM: LazyLock<OwnedFd> =
        LazyLock::new(|| rustix::io::dup(File::open("/proc/self/exe").expect("Linux")).unwrap());
    format!("/proc/self/fd/{}", PROGRAM.as_raw_fd())
}

/// `unshare` with the first options that work here. Root may lack the right to make namespaces
/// directly, as in a container, but keeps its other users if it has it.
fn unshare() -> anyhow::Result<Command> {
    let program = tools::UNSHARE.path()?;
    let with = |options: &[&str]| {
        let mut command = Command::new(&program);
        command.args(options).args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        command
    };
    if succeed(with(&[]).arg("true")).is_ok() {
        return Ok(with(&[]));
    }
    succeed(with(&["--map-root-user"]).arg("true"))
        .context("the test cluster needs root, or unprivileged user namespaces turned on")?;
    Ok(with(&["--map-root-user"]))
}

fn furnish() -> anyhow::Result<()> {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    });
    mount_tmpfs(SCRATCH)?;
    ip("link set lo up")?;
    ip("address add 10.244.0.1/16 dev lo")
}

/// Waits until few enough clusters run, counting those of other test processes.
fn take_turn() -> File {
    let turns = thread::available_parallelism().map_or(1, usize::from).min(4);
    let user = rustix::process::getuid().as_raw();
    let folder = env::temp_dir().join(format!("lodesman-cluster-turns-{user}"));
    fs::create_dir_all(&folder).expect("a folder for locks");
    loop {
        let mut locks = (0..turns).map(|turn| File::create(folder.join(turn.to_string())).unwrap());
        if let Some(lock) = locks.find(|lock| lock.try_lock().is_ok()) {
            return lock;
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
