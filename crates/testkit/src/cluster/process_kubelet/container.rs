//! One pod's program: what it is started with, and when it is ready.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Child;
use tokio::time::{sleep, timeout};

use super::volumes::Volumes;
use super::{Node, network};
use crate::cluster::control_plane;
use crate::cluster::json::{items, names, text};
use crate::{Client, Protocol, Request};

/// Dropping it kills the program.
pub(super) struct Container {
    child: Child,
    program: PathBuf,
    /// The address and path of the readiness probe.
    probe: Option<(SocketAddr, String)>,
    _folder: TempDir,
}

impl Container {
    pub(super) async fn start(
        node: &Node,
        pod: &Value,
        ip: Ipv4Addr,
        program: &Path,
    ) -> anyhow::Result<Self> {
        ensure!(items(&pod["spec"]["containers"]).count() == 1, "it has several containers");
        let (container, (namespace, name)) = (&pod["spec"]["containers"][0], names(pod));
        let (folder, program) = (TempDir::new()?, program.canonicalize()?);
        let volumes = Volumes::write(&node.api, pod, &folder.path().join("volumes")).await?;
        let mut command = network::command(&program, ip)?;
        command.env_clear().env("TMPDIR", folder.path());

        let variables = variables(pod)?;
        command.envs(variables.iter().map(|(name, value)| (name, volumes.relocate(value))));
        for argument in items(&container["args"]) {
            let expand = |argument: String, (name, value): &(&str, &str)| {
                argument.replace(&format!("$({name})"), value)
            };
            command.arg(volumes.relocate(&variables.iter().fold(text(argument).into(), expand)));
        }
        if let Some(account) = pod["spec"]["serviceAccountName"].as_str() {
            let path = folder.path().join("kubeconfig");
            fs::write(&path, kubeconfig(node, namespace, account).await.to_string())?;
            command.env("KUBECONFIG", path);
        }

        let log = node.logs.record(namespace, name)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = command.kill_on_drop(true).spawn()?;
        Ok(Self { child, program, probe: probe(container, ip), _folder: folder })
    }

    /// Waits until the readiness probe passes. A program without one is ready once it has opened
    /// a socket, which matters on a machine that is slow to start it.
    pub(super) async fn ready(&mut self) -> anyhow::Result<()> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("its program ended before it was ready ({status})");
            }
            let is_ready = match &self.probe {
                Some((address, path)) => {
                    timeout(Duration::from_secs(1), passes(*address, path)).await == Ok(true)
                }
                None => self.has_a_socket(),
            };
            if is_ready {
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub(super) async fn ended(&mut self) -> std::io::Result<ExitStatus> {
        self.child.wait().await
    }

    fn has_a_socket(&self) -> bool {
        let process = PathBuf::from(format!("/proc/{}", self.child.id().unwrap_or_default()));
        // Until the process has become the program, it may still see the sandbox's sockets.
        fs::read_link(process.join("exe")).is_ok_and(|running| running == self.program)
            && ["net/tcp", "net/tcp6", "net/udp", "net/udp6"].iter().any(|table| {
                fs::read_to_string(process.join(table)).is_ok_and(|rows| rows.lines().count() > 1)
            })
    }
}

/// The container's `env`, with the fields of the downward API filled in.
fn variables(pod: &Value) -> anyhow::Result<Vec<(&str, &str)>> {
    let mut variables = Vec::new();
    for variable in items(&pod["spec"]["containers"][0]["env"]) {
        let name = text(&variable["name"]);
        let value = match variable.get("valueFrom") {
            Some(source) => {
                let path = text(&source["fieldRef"]["fieldPath"]).split('.');
                let field = path.fold(pod, |value, key| &value[key]);
                field.as_str().with_context(|| format!("cannot give {name} a value"))?
            }
            None => text(&variable["value"]),
        };
        variables.push((name, value));
    }
    Ok(variables)
}

/// Gives the program its ServiceAccount's rights, and no others.
async fn kubeconfig(node: &Node, namespace: &str, account: &str) -> Value {
    let cluster = json!({
        "server": format!("https://{}", network::API_SERVER),
        "tls-server-name": "localhost",
        "certificate-authority": node.authority,
    });
    let token = node.api.token_of(namespace, account).await;
    control_plane::kubeconfig(&cluster, account, &token, namespace)
}

fn probe(container: &Value, ip: Ipv4Addr) -> Option<(SocketAddr, String)> {
    let get = container["readinessProbe"].get("httpGet")?;
    let named = items(&container["ports"]).find(|port| port["name"] == get["port"]);
    let port = named.map_or(&get["port"], |port| &port["containerPort"]).as_u64()?;
    Some(((ip, port.try_into().ok()?).into(), text(&get["path"]).to_owned()))
}

async fn passes(address: SocketAddr, path: &str) -> bool {
    let Ok(mut client) = Client::plain(address, Protocol::Http1).await else { return false };
    client.try_send(&Request::get(path)).await.is_ok_and(|reply| reply.status == 200)
}
