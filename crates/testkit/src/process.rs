//! A child process that cannot outlive its test.

use std::fs;
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use tokio::net::TcpStream;

use crate::eventually;

/// A running program with its output captured. Dropping it kills it, and shows its stderr if the
/// test is failing.
pub struct Process {
    name: String,
    child: Child,
    // Files, not pipes, so that a talkative program never blocks.
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let stdout = NamedTempFile::new().expect("a file for stdout");
        let stderr = NamedTempFile::new().expect("a file for stderr");
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the program has written to stdout so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// What the program has written to stderr so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGINT.
    pub fn interrupt(&mut self) {
        self.signal(Signal::INT);
    }

    /// Makes the program hang, with its sockets open, until the result is dropped.
    pub fn freeze(&self) -> Frozen<'_> {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
        Frozen(self)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the program to end by itself.
    pub async fn exited(&mut self) -> ExitStatus {
        eventually(&format!("{} exits", self.name), async || !self.is_running()).await;
        self.child.wait().unwrap()
    }

    /// Waits until `address` accepts connections.
    pub async fn listening_on(&mut self, address: SocketAddr) {
        eventually(&format!("{} listens on {address}", self.name), async || {
            assert!(self.is_running(), "{} exited before it listened", self.name);
            TcpStream::connect(address).await.is_ok()
        })
        .await;
    }

    /// The most memory that the program has had resident, in bytes. Needs Linux.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).expect("Linux");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("VmHWM");
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// How many files and sockets the program has open. Needs Linux.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).expect("Linux").count()
    }

    fn signal(&mut self, signal: Signal) {
        // Once the child is reaped, its id may be another process's.
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }
}

/// See [`Process::freeze`].
pub struct Frozen<'p>(&'p Process);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0.child), Signal::CONT);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of {} ---\n{}", self.name, self.stderr());
        }
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
