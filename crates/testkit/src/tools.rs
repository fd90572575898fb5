//! Finds the outside programs that tests and benchmarks run, installing them when it can.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail};

use Source::{CondaForge, Debian};

pub const AB: Tool = Tool { program: "ab", sources: &[Debian("apache2-utils")] };
pub const CAPSH: Tool = Tool { program: "capsh", sources: &[Debian("libcap2-bin")] };
pub const CHROMEDRIVER: Tool =
    Tool { program: "chromedriver", sources: &[Debian("chromium-driver")] };
pub const CHROMIUM: Tool = Tool { program: "chromium", sources: &[Debian("chromium")] };
pub const COREDNS: Tool = Tool { program: "coredns", sources: &[CondaForge("coredns")] };
pub const CURL: Tool = Tool { program: "curl", sources: &[Debian("curl")] };
pub const ETCD: Tool = Tool { program: "etcd", sources: &[CondaForge("etcd")] };
pub const GO: Tool = Tool { program: "go", sources: &[CondaForge("go-nocgo=1.26")] };
pub const H2LOAD: Tool = Tool { program: "h2load", sources: &[Debian("nghttp2-client")] };
pub const HAPROXY: Tool = Tool { program: "haproxy", sources: &[Debian("haproxy")] };
pub const HELM: Tool = Tool { program: "helm", sources: &[CondaForge("kubernetes-helm")] };
pub const IP: Tool = Tool { program: "ip", sources: &[Debian("iproute2")] };
pub const KUBE_APISERVER: Tool = Tool { program: "kube-apiserver", sources: KUBERNETES_SERVER };
pub const KUBE_CONTROLLER_MANAGER: Tool =
    Tool { program: "kube-controller-manager", sources: KUBERNETES_SERVER };
pub const KUBE_SCHEDULER: Tool = Tool { program: "kube-scheduler", sources: KUBERNETES_SERVER };
pub const KUBECTL: Tool =
    Tool { program: "kubectl", sources: &[CondaForge("kubernetes-client=1.34")] };
pub const MOUNT: Tool = Tool { program: "mount", sources: &[Debian("mount")] };
pub const NGINX: Tool = Tool { program: "nginx", sources: &[CondaForge("nginx")] };
pub const NSENTER: Tool = Tool { program: "nsenter", sources: &[Debian("util-linux")] };
pub const PHP_FPM: Tool = Tool { program: "php-fpm8.2", sources: &[Debian("php8.2-fpm")] };
pub const OTEL_TUI: Tool = Tool { program: "otel-tui", sources: &[CondaForge("otel-tui")] };
pub const PROMETHEUS: Tool = Tool { program: "prometheus", sources: &[Debian("prometheus")] };
pub const PROMTOOL: Tool = Tool { program: "promtool", sources: PROMETHEUS.sources };
pub const SCRIPT: Tool = Tool { program: "script", sources: &[Debian("bsdutils")] };
pub const TASKSET: Tool = Tool { program: "taskset", sources: &[Debian("util-linux")] };
pub const TRAEFIK: Tool = Tool { program: "traefik", sources: &[CondaForge("traefik")] };
pub const UNSHARE: Tool = Tool { program: "unshare", sources: &[Debian("util-linux")] };
pub const WRK: Tool = Tool { program: "wrk", sources: &[CondaForge("wrk"), Debian("wrk")] };

/// What the [test cluster](crate::cluster) is made of.
pub const CLUSTER: &[Tool] = &[
    UNSHARE,
    MOUNT,
    CAPSH,
    IP,
    ETCD,
    KUBE_APISERVER,
    KUBE_CONTROLLER_MANAGER,
    KUBE_SCHEDULER,
    KUBECTL,
    HELM,
];

/// Installs every program that a test needs, so that no test has to.
pub fn install_for_tests() -> anyhow::Result<()> {
    CLUSTER
        .iter()
        .chain([
            &CHROMEDRIVER,
            &CHROMIUM,
            &CURL,
            &GO,
            &NGINX,
            &OTEL_TUI,
            &PHP_FPM,
            &PROMETHEUS,
            &PROMTOOL,
            &SCRIPT,
            &WRK,
        ])
        .try_for_each(|tool| tool.path().map(drop))
}

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub program: &'static str,
    /// Tried in order.
    pub sources: &'static [Source],
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A package specification, such as `etcd` or `kubernetes-server=1.34`.
    CondaForge(&'static str),
    /// A package name.
    Debian(&'static str),
}

impl Tool {
    /// The program on `PATH`, in `KUBEBUILDER_ASSETS` or in the per-user cache, installed first if
    /// need be. The error is one line that says what to install.
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        if let Some(path) = on_path(self.program) {
            return Ok(path);
        }
        let cache = cache()?;
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        // Parallel tests must neither install twice nor run a half-installed program.
        let lock = File::create(cache.join("install.lock"))?;
        lock.lock()?;
        let prefix = |source: &Source| cache.join(source.package().replace('=', "-"));
        let find = || {
            let cached = |source| in_prefix(&prefix(source), self.program);
            on_path(self.program).or_else(|| self.sources.iter().find_map(cached))
        };
        if let Some(path) = find() {
            return Ok(path);
        }
        let mut advice = Vec::new();
        for source in self.sources {
            match source.install(&prefix(source)).and_then(|()| find().context("not in it")) {
                Ok(path) => return Ok(path),
                Err(why) => advice.push(format!("{} ({why})", source.describe())),
            }
        }
        bail!("{} is not on PATH: install {}", self.program, advice.join(" or "))
    }

    pub fn command(&self) -> anyhow::Result<Command> {
        self.path().map(Command::new)
    }
}

impl Source {
    fn package(self) -> &'static str {
        let (Self::CondaForge(package) | Self::Debian(package)) = self;
        package
    }

    fn describe(self) -> String {
        match self {
            Self::CondaForge(package) => format!("conda-forge's `{package}`"),
            Self::Debian(package) => format!("Debian's `{package}`"),
        }
    }

    fn install(self, prefix: &Path) -> anyhow::Result<()> {
        match self {
            Self::CondaForge(package) => {
                let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
                let installer = installer.context("found no micromamba, mamba or conda")?;
                let mut create = Command::new(installer);
                eprintln!("Installing {package} from conda-forge into {}", prefix.display());
                // An installer refuses the remains of an interrupted attempt.
                let _ = fs::remove_dir_all(prefix);
                create.args(["create", "--yes", "--quiet", "--override-channels"]);
                run(create.args(["--channel", "conda-forge", package, "--prefix"]).arg(prefix))
            }
            Self::Debian(package) => {
                let apt = on_path("apt-get").context("found no apt-get")?;
                anyhow::ensure!(rustix::process::geteuid().is_root(), "apt-get needs root");
                eprintln!("Installing {package} with apt-get");
                // One unreachable repository fails the update, yet the package may be in another.
                let _ = run(Command::new(&apt).args(["update", "-qq"]));
                run(Command::new(&apt)
                    .args(["install", "-qq", "--yes", "--no-install-recommends", package])
                    .env("DEBIAN_FRONTEND", "noninteractive"))
            }
        }
    }
}

const KUBERNETES_SERVER: &[Source] = &[CondaForge("kubernetes-server=1.34")];

fn cache() -> anyhow::Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let base = configured.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("set HOME or XDG_CACHE_HOME")?.join("lodesman"))
}

fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    // Debian puts servers in /usr/sbin, which only root has on its PATH.
    let mut folders = env::split_paths(&path).chain(assets).chain([PathBuf::from("/usr/sbin")]);
    folders.find_map(|folder| executable(folder.join(program)))
}

fn in_prefix(prefix: &Path, program: &str) -> Option<PathBuf> {
    ["bin", "sbin"].into_iter().find_map(|folder| executable(prefix.join(folder).join(program)))
}

fn executable(path: PathBuf) -> Option<PathBuf> {
    let metadata = fs::metadata(&path).ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then_some(path)
}

fn run(command: &mut Command) -> anyhow::Result<()> {
    // The caller's stdout may be a report, so the installer's chatter goes to stderr.
    let status = command.stdin(Stdio::null()).stdout(std::io::stderr()).status()?;
    anyhow::ensure!(status.success(), "{} failed", command.get_program().display());
    Ok(())
}
