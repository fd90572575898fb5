//! Connections and datagrams that are relayed unread.

use std::time::Duration;

use crate::{
    Settings,
    annotations::{Declaration, declare, set, value::*},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct StreamSettings {
    pub idle_limit: Duration,
    pub responses: u32,
    retries: bool,
    tries: u32,
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "proxy-stream-timeout",
        "600s",
        "How long a TCP service's connection, or a UDP session, may be silent.",
        |settings, text| set(&mut settings.streams.idle_limit, duration(text)),
    ),
    declare(
        "proxy-stream-responses",
        "1",
        "A UDP session ends once each datagram has had this many replies.",
        |settings, text| set(&mut settings.streams.responses, count(text)),
    ),
    declare(
        "proxy-stream-next-upstream",
        "true",
        "Tries another endpoint when a TCP connection cannot be made.",
        |settings, text| set(&mut settings.streams.retries, boolean(text)),
    ),
    declare(
        "proxy-stream-next-upstream-tries",
        "3",
        "How many endpoints are tried; `0` is all.",
        |settings, text| set(&mut settings.streams.tries, count(text)),
    ),
];

impl StreamSettings {
    pub fn tries(&self) -> usize {
        match self.tries {
            _ if !self.retries => 1,
            0 => usize::MAX,
            tries => tries as usize,
        }
    }
}
