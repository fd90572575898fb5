//! The socket that a UDP service's clients talk to.
//!
//! It may be bound to every address of the machine. A client accepts a reply only from the address
//! that it asked, so each datagram is received with that address, and its replies name it again.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::AsRawFd,
    sync::Arc,
};

use nix::{
    libc::{in_addr, in_pktinfo, in6_addr, in6_pktinfo},
    sys::socket::{
        ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg,
        setsockopt, sockopt,
    },
};
use socket2::SockRef;
use tokio::{io::Interest, net::UdpSocket};

use crate::handover::Bound;

/// Room for thousands of clients that ask at once. The kernel lowers it to `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 8 << 20;
/// Enough for either family's packet information.
const CONTROL_SPACE: usize = 128;

pub(super) struct ServiceSocket {
    socket: UdpSocket,
    _bound: Arc<Bound>,
}

/// A client, and the address of ours that it asked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Flow {
    pub client: SocketAddr,
    local: Option<IpAddr>,
}

/// The kernel's control messages are read in place, so they must be aligned.
#[repr(align(8))]
struct ControlSpace([u8; CONTROL_SPACE]);

impl ServiceSocket {
    pub fn new(socket: std::net::UdpSocket, bound: Arc<Bound>) -> io::Result<Self> {
        match socket.local_addr()? {
            SocketAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?,
            // On a socket for both families, this also reports IPv4 addresses, in their mapped form.
            SocketAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?,
        }
        // Some systems refuse a size over their limit, and then the default has to do.
        drop(SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER));
        Ok(Self { socket: UdpSocket::from_std(socket)?, _bound: bound })
    }

    pub async fn readable(&self) -> io::Result<()> {
        self.socket.readable().await
    }

    pub fn try_receive(&self, space: &mut [u8]) -> io::Result<(usize, Flow)> {
        self.socket.try_io(Interest::READABLE, || {
            let (mut parts, mut control) = ([IoSliceMut::new(space)], ControlSpace([0; _]));
            let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
            let message =
                recvmsg::<SockaddrStorage>(socket, &mut parts, Some(&mut control.0), flags)?;
            let client = message.address.as_ref().and_then(socket_address);
            let client = client.ok_or(io::ErrorKind::InvalidData)?;
            Ok((message.bytes, Flow { client, local: message.cmsgs()?.find_map(local_address) }))
        })
    }

    pub async fn send(&self, datagram: &[u8], flow: Flow) -> io::Result<()> {
        match self.send_from(datagram, flow).await {
            // The client asked a broadcast or multicast address, which no reply can come from.
            Err(_) if flow.local.is_some() => {
                self.send_from(datagram, Flow { local: None, ..flow }).await
            }
            outcome => outcome,
        }
    }

    async fn send_from(&self, datagram: &[u8], flow: Flow) -> io::Result<()> {
        let send = |control: &[ControlMessage]| {
            let (parts, client) = ([IoSlice::new(datagram)], SockaddrStorage::from(flow.client));
            sendmsg(self.socket.as_raw_fd(), &parts, control, MsgFlags::empty(), Some(&client))?;
            Ok(())
        };
        let from_local = || match flow.local {
            None => send(&[]),
            Some(IpAddr::V4(local)) => send(&[ControlMessage::Ipv4PacketInfo(&in_pktinfo {
                ipi_ifindex: 0,
                ipi_spec_dst: in_addr { s_addr: u32::from_ne_bytes(local.octets()) },
                ipi_addr: in_addr { s_addr: 0 },
            })]),
            Some(IpAddr::V6(local)) => send(&[ControlMessage::Ipv6PacketInfo(&in6_pktinfo {
                ipi6_ifindex: 0,
                ipi6_addr: in6_addr { s6_addr: local.octets() },
            })]),
        };
        self.socket.async_io(Interest::WRITABLE, from_local).await
    }
}

fn socket_address(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v4 = address.as_sockaddr_in().map(|address| SocketAddr::V4((*address).into()));
    v4.or_else(|| Some(SocketAddr::V6((*address.as_sockaddr_in6()?).into())))
}

fn local_address(message: ControlMessageOwned) -> Option<IpAddr> {
    match message {
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            Some(Ipv4Addr::from(info.ipi_addr.s_addr.to_ne_bytes()).into())
        }
        ControlMessageOwned::Ipv6PacketInfo(info) => {
            Some(Ipv6Addr::from(info.ipi6_addr.s6_addr).into())
        }
        _ => None,
    }
}
