//! A real php-fpm, as a FastCGI backend.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{DEADLINE, Port, Process, tools};

/// It listens on loopback, and stops when it is dropped.
pub struct PhpFpm {
    process: Process,
    port: Port,
    folder: TempDir,
}

impl PhpFpm {
    /// Each script is a path under [`root`](Self::root), and its text.
    pub async fn start(scripts: &[(&str, &str)]) -> Self {
        let (folder, port) = (TempDir::new().expect("a temporary folder"), Port::reserve());
        for (name, text) in scripts {
            let path = folder.path().join("www").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let configuration = folder.path().join("php-fpm.conf");
        let pool = format!("[www]\nlisten = {}\npm = static\npm.max_children = 2", port.address());
        fs::write(&configuration, format!("[global]\nerror_log = /dev/null\n{pool}\n")).unwrap();
        let mut command = tools::PHP_FPM.command().expect("php-fpm");
        command.args(["--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "-n"]);
        let mut process = Process::spawn(command.arg("--fpm-config").arg(configuration));
        process.listening_on(port.address()).await;
        Self { process, port, folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The folder that holds the scripts.
    pub fn root(&self) -> PathBuf {
        self.folder.path().join("www")
    }
}

impl Drop for PhpFpm {
    /// A master that is killed leaves its workers running, so it gets the time to stop them.
    fn drop(&mut self) {
        self.process.terminate();
        let began = Instant::now();
        while self.process.is_running() && began.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
