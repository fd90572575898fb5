//! Running a program to its end without blocking the backends on the test's runtime.

use std::process::{Command, ExitStatus};

use crate::Process;

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The stdout of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// The stderr of a program that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(!self.status.success(), "it succeeded:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

pub async fn run(command: &mut Command) -> Output {
    let mut process = Process::spawn(command);
    let status = process.exited().await;
    Output { status, stdout: process.stdout(), stderr: process.stderr() }
}
