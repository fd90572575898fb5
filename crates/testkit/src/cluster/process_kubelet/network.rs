//! The pods' network: a bridge in the sandbox, with a veth pair to each pod's namespace.
//!
//! A pod has a route only to this network, 10.245.0.0/16. It can bind any port, and the wildcard
//! address, without meeting another pod.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use tokio::process::Command;

use crate::cluster::forward::Forwarder;
use crate::cluster::{api, sandbox};
use crate::tools;

/// Where pods reach the API server, which itself listens only on the sandbox's loopback.
pub(super) const API_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(BRIDGE), 443);

/// Returns what serves [`API_SERVER`].
pub(super) async fn create() -> Forwarder {
    for command in [
        // Without an address of its own, a bridge would take another as pods come and go.
        "link add name pods address 02:00:00:00:00:01 type bridge",
        &format!("address add {BRIDGE}/16 dev pods"),
        "link set dev pods up",
    ] {
        sandbox::ip(command).expect("the pods' bridge");
    }
    Forwarder::tcp(API_SERVER, || Some(api::ADDRESS)).await
}

pub(super) fn pod_address(index: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(BRIDGE.to_bits() + 1 + u32::try_from(index).unwrap())
}

/// A command that becomes `program`, in a new network namespace with the address `ip`. The kernel
/// removes the namespace and its veth pair when the program ends.
pub(super) fn command(program: &Path, ip: Ipv4Addr) -> anyhow::Result<Command> {
    let mut command = Command::new(tools::UNSHARE.path()?);
    command.args(["--net", "/bin/sh", "-ec", JOIN, "sh"]);
    command.args([tools::IP.path()?, tools::NSENTER.path()?]);
    command.args([ip.to_string(), format!("pod{:x}", ip.to_bits())]).arg(program);
    Ok(command)
}

const BRIDGE: Ipv4Addr = Ipv4Addr::new(10, 245, 0, 1);

/// Process 1 is the sandbox's own, so it names the namespace that has the bridge.
const JOIN: &str = r#"
ip=$1 nsenter=$2 address=$3 link=$4
shift 4
"$ip" link add name eth0 type veth peer name "$link" netns 1
"$nsenter" --target 1 --net "$ip" link set dev "$link" master pods up
"$ip" address add "$address/16" dev eth0
"$ip" link set dev eth0 up
"$ip" link set dev lo up
exec "$@"
"#;
