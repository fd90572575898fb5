//! `lodesman ingress`, running on a folder of manifests or on the test cluster.

use std::ffi::OsString;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tempfile::TempDir;

use crate::{
    Client, ConfigMap, HOST, Manifest, Metrics, Port, Process, Protocol, Reply, Request, Wire,
    eventually, eventually_equals,
};

/// A running proxy, killed when dropped.
pub struct Lodesman {
    pub process: Process,
    folder: Option<Folder>,
    ip: IpAddr,
    http: Port,
    https: Port,
    healthz: Port,
}

impl Lodesman {
    pub fn builder(binary: impl Into<PathBuf>) -> LodesmanBuilder {
        LodesmanBuilder {
            binary: binary.into(),
            command: "ingress",
            folder: Some(Folder::new()),
            settings: ConfigMap::default(),
            ip: Ipv4Addr::LOCALHOST.into(),
            workers: Some(1),
            arguments: Vec::new(),
            environment: Vec::new(),
        }
    }

    pub(crate) fn on_cluster(binary: impl Into<PathBuf>, kubeconfig: &Path) -> LodesmanBuilder {
        LodesmanBuilder { folder: None, ..Self::builder(binary) }.env("KUBECONFIG", kubeconfig)
    }

    pub fn http_address(&self) -> SocketAddr {
        (self.ip, self.http.number()).into()
    }

    pub fn https_address(&self) -> SocketAddr {
        (self.ip, self.https.number()).into()
    }

    pub fn healthz_address(&self) -> SocketAddr {
        (self.ip, self.healthz.number()).into()
    }

    /// A new HTTP/1.1 connection.
    pub async fn client(&self) -> Client {
        Client::plain(self.http_address(), Protocol::Http1).await.expect("a connection")
    }

    /// A new TLS connection for [`HOST`].
    pub async fn tls_client(&self, protocol: Protocol) -> Client {
        Client::tls(self.https_address(), HOST, protocol).await.expect("a TLS connection")
    }

    /// A new connection to the HTTP port, to be driven by hand.
    pub async fn wire(&self) -> Wire {
        Wire::connect(self.http_address()).await
    }

    /// Sends `request` byte for byte, on a new connection.
    pub async fn send(&self, request: &Request) -> Reply {
        self.wire().await.exchange(request).await
    }

    pub async fn get(&self, target: &str) -> Reply {
        self.send(&Request::get(target)).await
    }

    /// Waits until `request` has this [outcome](Reply::outcome).
    pub async fn eventually_answers(&self, request: &Request, outcome: &str) {
        let what = format!("the outcome of {request:?}");
        eventually_equals(&what, outcome, async || self.send(request).await.outcome()).await;
    }

    /// Waits until stderr holds `text`.
    pub async fn eventually_reports(&self, text: &str) {
        let what = format!("stderr mentions {text:?}");
        eventually(&what, async || self.process.stderr().contains(text)).await;
    }

    /// Asks the `--healthz-port`.
    pub async fn probe(&self, path: &str) -> anyhow::Result<Reply> {
        let mut client = Client::plain(self.healthz_address(), Protocol::Http1).await?;
        Ok(client.try_send(&Request::get(path).host("localhost")).await?)
    }

    pub async fn metrics(&self) -> Metrics {
        let reply = self.probe("/metrics").await.expect("a scrape");
        assert_eq!(reply.status, 200, "the status of /metrics");
        Metrics::parse(&reply.text())
    }

    /// Waits for at least `count` whole lines of access log, and returns all there are.
    pub async fn access_log(&self, count: usize) -> Vec<String> {
        let written = async || self.process.stdout().matches('\n').count().min(count);
        eventually_equals("lines of access log", count, written).await;
        let log = self.process.stdout();
        log.split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .map(From::from)
            .collect()
    }

    /// Creates or replaces objects, as `kubectl apply` would. The change takes a moment to act.
    pub fn apply(&self, manifest: &impl Manifest) {
        self.folder.as_ref().expect(NO_FOLDER).apply(manifest);
    }

    pub fn delete(&self, manifest: &impl Manifest) {
        fs::remove_file(self.file_of(manifest)).expect("an applied manifest");
    }

    /// The watched file that holds `manifest`, for tests that edit it in their own way.
    pub fn file_of(&self, manifest: &impl Manifest) -> PathBuf {
        self.folder.as_ref().expect(NO_FOLDER).file_of(manifest)
    }

    /// Sends SIGTERM and waits for the exit, after which the output is complete.
    pub async fn stop(&mut self) -> ExitStatus {
        self.process.terminate();
        self.process.exited().await
    }
}

pub struct LodesmanBuilder {
    binary: PathBuf,
    command: &'static str,
    folder: Option<Folder>,
    settings: ConfigMap,
    ip: IpAddr,
    workers: Option<usize>,
    arguments: Vec<OsString>,
    environment: Vec<(String, OsString)>,
}

impl LodesmanBuilder {
    pub fn with(self, manifest: &impl Manifest) -> Self {
        self.folder.as_ref().expect(NO_FOLDER).apply(manifest);
        self
    }

    /// Also reads a file or folder of the test's own.
    pub fn file(self, path: &Path) -> Self {
        self.argument("-f").argument(path)
    }

    /// Sets a key of the controller's ConfigMap.
    pub fn setting(mut self, key: &str, value: &str) -> Self {
        assert!(self.folder.is_some(), "{NO_FOLDER}");
        self.settings = self.settings.set(key, value);
        self
    }

    pub fn bind(mut self, ip: impl Into<IpAddr>) -> Self {
        self.ip = ip.into();
        self
    }

    /// The default is one, since each worker has its own pool and deck, and tests count on those.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = Some(workers);
        self
    }

    /// Passes no `--workers`.
    pub fn without_workers_flag(mut self) -> Self {
        self.workers = None;
        self
    }

    pub fn argument(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn arguments(mut self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Replaces the first argument, `ingress`.
    pub fn command(mut self, command: &'static str) -> Self {
        self.command = command;
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    /// Starts the proxy and waits until it is ready.
    pub async fn start(self) -> Lodesman {
        let mut proxy = self.spawn();
        eventually("/readyz answers 200", async || {
            assert!(proxy.process.is_running(), "lodesman exited before it was ready");
            proxy.probe("/readyz").await.is_ok_and(|reply| reply.status == 200)
        })
        .await;
        proxy
    }

    /// Starts the proxy without waiting for it.
    pub fn spawn(self) -> Lodesman {
        let mut command = Command::new(self.binary);
        command.arg(self.command).envs(self.environment);
        if let Some(folder) = &self.folder {
            folder.apply(&self.settings);
            command.arg("-f").arg(folder.watched()).args(["--configmap", ConfigMap::REFERENCE]);
        }
        let (http, https, healthz) = (Port::reserve(), Port::reserve(), Port::reserve());
        let process = Process::spawn(
            command
                .args(["--bind-address", &self.ip.to_string()])
                .args(["--http-port", &http.number().to_string()])
                .args(["--https-port", &https.number().to_string()])
                .args(["--healthz-port", &healthz.number().to_string()])
                .args(self.workers.map(|workers| format!("--workers={workers}")))
                .args(self.arguments),
        );
        Lodesman { process, folder: self.folder, ip: self.ip, http, https, healthz }
    }
}

const NO_FOLDER: &str = "this proxy reads the cluster: give the objects to its API";

/// A file per manifest, each replaced by rename so that the proxy never sees half of one.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().expect("a temporary folder"));
        fs::create_dir(folder.watched()).unwrap();
        folder
    }

    fn watched(&self) -> PathBuf {
        self.0.path().join("manifests")
    }

    fn file_of(&self, manifest: &impl Manifest) -> PathBuf {
        let first = &manifest.objects()[0];
        let identity =
            [&first["kind"], &first["metadata"]["namespace"], &first["metadata"]["name"]];
        let name = identity.map(|part| part.as_str().unwrap_or_default()).join("_");
        self.watched().join(format!("{name}.yaml"))
    }

    fn apply(&self, manifest: &impl Manifest) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, manifest.render()).unwrap();
        fs::rename(draft, self.file_of(manifest)).unwrap();
    }
}
