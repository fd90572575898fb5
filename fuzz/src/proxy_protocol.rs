//! The PROXY protocol. The input is a connection's first bytes.

use lodesman_proxy::codecs::{ProxyHeader, read_proxy_header, write_proxy_header};

pub fn check(input: &[u8]) {
    let whole = read_proxy_header(input);
    // However the bytes arrive, the first verdict is the last.
    let first = (0..=input.len())
        .map(|cut| (cut, read_proxy_header(&input[..cut])))
        .find(|(_, verdict)| *verdict != Some(ProxyHeader::Incomplete));
    let Some((cut, verdict)) = first else { return };
    assert_eq!(verdict, whole);
    let Some(ProxyHeader::Header(length, proxied)) = whole else { return };
    assert_eq!(length, cut, "a header takes bytes of the request, or leaves its own");
    match input[0] {
        b'P' => assert!(length <= 107 && input[..length].ends_with(b"\r\n")),
        _ => assert_eq!(length, 16 + usize::from(u16::from_be_bytes([input[14], input[15]]))),
    }
    let Some(proxied) = proxied else { return };
    let written = write_proxy_header(proxied);
    let Some(ProxyHeader::Header(_, Some(read))) = read_proxy_header(written.as_bytes()) else {
        panic!("{written:?} is not read back");
    };
    for (sent, read) in [(proxied.source, read.source), (proxied.destination, read.destination)] {
        assert_eq!(
            (sent.ip().to_canonical(), sent.port()),
            (read.ip().to_canonical(), read.port())
        );
    }
}
