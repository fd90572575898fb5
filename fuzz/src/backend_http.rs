//! The codec towards HTTP/1.1 backends. The input is a byte of options, and what a backend sends.

use lodesman_http::header;
use lodesman_proxy::codecs::{Response, read_response};

pub fn check(input: &[u8]) {
    let Some((options, bytes)) = input.split_first() else {
        return;
    };
    let (is_head, step) = (options & 1 == 1, usize::from(options >> 1) + 1);
    let whole = read_response([bytes], is_head);
    assert_eq!(read_response(bytes.chunks(step), is_head), whole, "it depends on how it arrives");
    let Some(response) = whole else { return };
    let Response { status, headers, body, length, .. } = &response;

    assert!(!status.is_informational());
    for name in ["connection", "keep-alive", "proxy-connection", "transfer-encoding"] {
        assert!(!headers.contains(&name.parse().unwrap()), "{name} is passed on");
    }
    assert!(*status == 426 || !headers.contains(&header::UPGRADE));
    let lengths: Vec<_> = headers.get_all(&header::CONTENT_LENGTH).collect();
    match lengths[..] {
        _ if is_head || matches!(status.as_u16(), 204 | 304) => assert!(body.is_empty()),
        [stated] => assert_eq!(str::from_utf8(stated).unwrap().parse(), Ok(body.len())),
        _ => assert!(lengths.is_empty()),
    }
    let Some(length) = *length else {
        return assert!(!response.keeps_alive, "a body that ends at a close is followed by more");
    };
    assert_eq!(read_response([&bytes[..length - 1]], is_head), None, "a cut one looks complete");
    let followed = read_response([&bytes[..length], b"HTTP/1.1 200 OK\r\n\r\n"], is_head);
    assert_eq!(followed.as_ref(), Some(&response), "it reaches into the next response");
}
