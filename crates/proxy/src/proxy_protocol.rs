//! Reads and writes the PROXY protocol header, versions 1 (text) and 2 (binary). A load balancer
//! sends it at the start of a connection to pass on the client's address.

use std::{
    io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
};

use lodesman_route::Proxied;
use tokio::{io::AsyncReadExt, net::TcpStream};

const TEXT_START: &[u8] = b"PROXY ";
const TEXT_LIMIT: usize = 107;
const BINARY_START: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const BINARY_HEAD: usize = 16;

#[derive(Debug, PartialEq)]
pub enum Parsed {
    Incomplete,
    /// The header's length and its addresses. There are none if the load balancer made the
    /// connection itself, as for a health check.
    Header(usize, Option<Proxied>),
}

/// Reads exactly the header from the socket, and leaves what follows it unread.
pub(crate) async fn read(socket: &mut TcpStream) -> io::Result<Option<Proxied>> {
    let (mut seen, mut space) = (Vec::new(), [0; 512]);
    loop {
        let (taken, count) = (seen.len(), socket.peek(&mut space).await?);
        seen.extend_from_slice(&space[..count]);
        match parse(&seen).filter(|_| count > 0).ok_or(io::ErrorKind::InvalidData)? {
            Parsed::Incomplete => drop(socket.read_exact(&mut space[..count]).await?),
            Parsed::Header(length, proxied) => {
                socket.read_exact(&mut space[..length - taken]).await?;
                return Ok(proxied);
            }
        }
    }
}

/// Writes a version 1 header, as nginx does.
pub fn header(Proxied { source, destination }: Proxied) -> String {
    let as_v6 = |address| match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    let addresses = match (source.ip().to_canonical(), destination.ip().to_canonical()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => format!("TCP4 {from} {to}"),
        (from, to) => format!("TCP6 {} {}", as_v6(from), as_v6(to)),
    };
    format!("PROXY {addresses} {} {}\r\n", source.port(), destination.port())
}

/// Returns `None` if `bytes` cannot be the start of a valid header.
pub fn parse(bytes: &[u8]) -> Option<Parsed> {
    if bytes.starts_with(TEXT_START) {
        parse_text(&bytes[..bytes.len().min(TEXT_LIMIT)])
    } else if bytes.starts_with(BINARY_START) {
        parse_binary(bytes)
    } else {
        let may_start = TEXT_START.starts_with(bytes) || BINARY_START.starts_with(bytes);
        may_start.then_some(Parsed::Incomplete)
    }
}

fn parse_text(bytes: &[u8]) -> Option<Parsed> {
    let Some(end) = memchr::memchr(b'\n', bytes) else {
        return (bytes.len() < TEXT_LIMIT).then_some(Parsed::Incomplete);
    };
    let line = std::str::from_utf8(&bytes[..end]).ok()?.strip_suffix('\r')?;
    let address =
        |ip: &str, port: &str| Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?));
    let proxied = match line.split(' ').collect::<Vec<_>>()[1..] {
        ["UNKNOWN", ..] => None,
        ["TCP4" | "TCP6", from, to, from_port, to_port] => {
            Some(Proxied { source: address(from, from_port)?, destination: address(to, to_port)? })
        }
        _ => return None,
    };
    Some(Parsed::Header(end + 1, proxied))
}

fn parse_binary(bytes: &[u8]) -> Option<Parsed> {
    const LOCAL: u8 = 0x20;
    const PROXY: u8 = 0x21;
    const TCP4: u8 = 0x11;
    const TCP6: u8 = 0x21;
    let Some(&[command, family, high, low]) = bytes.get(BINARY_START.len()..BINARY_HEAD) else {
        return Some(Parsed::Incomplete);
    };
    if !matches!(command, LOCAL | PROXY) {
        return None;
    }
    let length = BINARY_HEAD + usize::from(u16::from_be_bytes([high, low]));
    let Some(body) = bytes.get(BINARY_HEAD..length) else { return Some(Parsed::Incomplete) };
    let proxied = match (command, family) {
        (PROXY, TCP4) => Some(addresses::<4>(body, IpAddr::from)?),
        (PROXY, TCP6) => Some(addresses(body, |octets| Ipv6Addr::from(octets).to_canonical())?),
        _ => None,
    };
    Some(Parsed::Header(length, proxied))
}

/// What follows the ports is extensions, which are skipped.
fn addresses<const N: usize>(body: &[u8], ip: fn([u8; N]) -> IpAddr) -> Option<Proxied> {
    let (from, rest) = body.split_first_chunk()?;
    let (to, rest) = rest.split_first_chunk()?;
    let (from_port, rest) = rest.split_first_chunk()?;
    Some(Proxied {
        source: (ip(*from), u16::from_be_bytes(*from_port)).into(),
        destination: (ip(*to), u16::from_be_bytes(*rest.first_chunk()?)).into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_written_header_is_read_back_and_no_sooner_than_its_end(
            from: IpAddr, to: IpAddr, ports: (u16, u16),
        ) {
            let sent = Proxied { source: (from, ports.0).into(), destination: (to, ports.1).into() };
            let text = header(sent);
            for cut in 0..text.len() {
                prop_assert_eq!(parse(&text.as_bytes()[..cut]), Some(Parsed::Incomplete));
            }
            let Some(Parsed::Header(length, Some(read))) = parse(format!("{text}GET").as_bytes())
            else {
                return Err(TestCaseError::fail(text));
            };
            prop_assert_eq!((length, header(read)), (text.len(), text));
        }

        #[test]
        fn a_header_never_reaches_past_the_input(is_text: bool, mut rest: Vec<u8>) {
            if !is_text && rest.len() > 2 {
                rest[..3].copy_from_slice(&[0x21, 0x21, 0]);
            }
            let bytes = [if is_text { TEXT_START } else { BINARY_START }, &rest].concat();
            if let Some(Parsed::Header(length, _)) = parse(&bytes) {
                prop_assert!(length <= bytes.len());
            }
        }
    }
}
