//! HTTP/2 frames written by hand, as no library sends the bad ones.

use bytes::Bytes;
use lodesman_testkit::{Lodesman, Wire};

pub const END_STREAM: u8 = 1;
pub const END_HEADERS: u8 = 4;
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub type Fields<'a> = [(&'a str, &'a str)];

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Ok,
    /// Any status but 200.
    Refused,
    Reset(u32),
    GoAway(u32),
    Closed,
}

pub struct Peer(pub Wire);

impl Peer {
    pub async fn connect(proxy: &Lodesman) -> Self {
        let mut wire = proxy.wire().await;
        wire.send([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &*frame(SETTINGS, 0, 0, b"")].concat())
            .await;
        let mut peer = Self(wire);
        assert_eq!(peer.next().await.unwrap().0, SETTINGS);
        peer.0.send(frame(SETTINGS, 1, 0, b"")).await;
        peer
    }

    /// Sends the frames, and waits for what becomes of `stream`.
    pub async fn ask(&mut self, stream: u32, frames: &[Vec<u8>]) -> Outcome {
        /// `:status: 200`, from HPACK's static table.
        const STATUS_200: u8 = 0x88;
        _ = self.0.try_send(frames.concat()).await;
        while let Some((kind, id, payload)) = self.next().await {
            match kind {
                GOAWAY => return Outcome::GoAway(number(&payload[4..8])),
                _ if id != stream => {}
                HEADERS if payload[0] == STATUS_200 => return Outcome::Ok,
                HEADERS => return Outcome::Refused,
                RST_STREAM => return Outcome::Reset(number(&payload)),
                _ => {}
            }
        }
        Outcome::Closed
    }

    /// A frame's type, stream and payload.
    pub async fn next(&mut self) -> Option<(u8, u32, Bytes)> {
        let head = self.0.take(9).await?;
        Some((head[3], number(&head[5..]), self.0.take(number(&head[..3]) as usize).await?))
    }
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn headers(stream: u32, flags: u8, fields: &Fields) -> Vec<u8> {
    frame(HEADERS, END_HEADERS | flags, stream, &block(fields))
}

/// Literals without indexing or Huffman codes (RFC 7541, section 6.2.2).
pub fn block(fields: &Fields) -> Vec<u8> {
    fields
        .iter()
        .flat_map(|(name, value)| [vec![0], string(name), string(value)].concat())
        .collect()
}

pub fn string(text: &str) -> Vec<u8> {
    let mut bytes = vec![text.len().min(127) as u8];
    if let Some(mut rest) = text.len().checked_sub(127) {
        while rest >= 128 {
            bytes.push(rest as u8 | 128);
            rest >>= 7;
        }
        bytes.push(rest as u8);
    }
    [&bytes, text.as_bytes()].concat()
}

fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte))
}
