//! Binds listening sockets with the options that the proxy needs, and raises the limit on open
//! files.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use socket2::{Domain, Socket, Type};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Binds a non-blocking TCP listener, and returns it with the address that it got. Without an
/// `address` it listens on all addresses, IPv4 and IPv6.
pub fn bind(address: Option<IpAddr>, port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = bound(address, port, Type::STREAM)?;
    // Accepted sockets inherit this, which saves a system call for each.
    socket.set_tcp_nodelay(true)?;
    socket.listen(BACKLOG)?;
    let listener = TcpListener::from(socket);
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

pub(crate) fn bind_udp(address: Option<IpAddr>, port: u16) -> io::Result<UdpSocket> {
    Ok(bound(address, port, Type::DGRAM)?.into())
}

fn bound(address: Option<IpAddr>, port: u16, kind: Type) -> io::Result<Socket> {
    let Some(address) = address else {
        return bound(Some(Ipv6Addr::UNSPECIFIED.into()), port, kind).or_else(|error| match error
            .kind()
        {
            io::ErrorKind::AddrInUse => Err(error),
            _ => bound(Some(Ipv4Addr::UNSPECIFIED.into()), port, kind),
        });
    };
    let address = SocketAddr::new(address, port);
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // `SO_REUSEADDR` lets a restart bind a TCP port at once. On UDP it would let two programs share
    // the port.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.set_nonblocking(true)?;
    enable_low_ports()?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Lets this thread bind ports under 1024, if the process is permitted to.
///
/// The image marks the binary's capability as permitted, but not as effective. Linux would refuse to
/// start a binary with an effective one in a container that drops all capabilities.
fn enable_low_ports() -> io::Result<()> {
    let wanted = CapabilitySet::NET_BIND_SERVICE;
    match capabilities(None) {
        Ok(mut sets) if sets.permitted.difference(sets.effective).contains(wanted) => {
            sets.effective.insert(wanted);
            Ok(set_capabilities(None, sets)?)
        }
        _ => Ok(()),
    }
}

pub(crate) fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
