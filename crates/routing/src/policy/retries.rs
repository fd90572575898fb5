//! When a request is sent again.

use std::time::Duration;

use http::StatusCode;

use crate::{
    Policy,
    annotations::{Declaration, Risk::*, declare, set, value::*},
};

/// A mistyped number must not turn one request into a flood.
const MOST_TRIES: usize = 100;
const STATUSES: [u16; 7] = [403, 404, 429, 500, 502, 503, 504];

#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    pub on: Conditions,
    /// The ConfigMap's `retry-non-idempotent`.
    pub(crate) always_any_method: bool,
    /// 0 stands for the number of endpoints.
    tries: u32,
    /// No try starts later than this after the first; zero is no limit.
    pub time_limit: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub error: bool,
    pub timeout: bool,
    pub invalid_header: bool,
    statuses: [bool; STATUSES.len()],
    any_method: bool,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "proxy-next-upstream",
        "error timeout",
        "What leads to another try: `error`, `timeout`, `invalid_header`, `http_403`, `_404`, `_429`, `_500`, `_502`, `_503`, `_504`; `non_idempotent`; or `off`.",
        |policy, text| set(&mut policy.retries.on, conditions(text)),
    )
    .risk(Medium)
    .also_key(),
    declare::<Policy>(
        "proxy-next-upstream-tries",
        "3",
        "Tries in all, at most 100; `0` is one for each endpoint.",
        |policy, text| set(&mut policy.retries.tries, count(text)),
    )
    .also_key(),
    declare::<Policy>(
        "proxy-next-upstream-timeout",
        "0",
        "Seconds after which no further try starts; `0` is no limit.",
        |policy, text| set(&mut policy.retries.time_limit, seconds(text)),
    )
    .also_key(),
];

impl Retries {
    pub fn tries(&self, endpoints: usize) -> usize {
        if self.tries == 0 { endpoints } else { self.tries as usize }.min(MOST_TRIES)
    }

    /// Whether a request that is not idempotent may be sent twice.
    pub fn repeats_any_method(&self) -> bool {
        self.always_any_method || self.on.any_method
    }
}

impl Conditions {
    pub fn has_statuses(&self) -> bool {
        self.statuses.contains(&true)
    }

    pub fn has(&self, status: StatusCode) -> bool {
        STATUSES.iter().zip(self.statuses).any(|(each, is_on)| is_on && status == *each)
    }
}

fn conditions(text: &str) -> Result<Conditions, Invalid> {
    let (mut on, mut is_off) = (Conditions::default(), false);
    for word in text.split_whitespace() {
        let status = STATUSES.iter().position(|status| word == format!("http_{status}"));
        *match (word, status) {
            (_, Some(index)) => &mut on.statuses[index],
            ("error", _) => &mut on.error,
            ("timeout", _) => &mut on.timeout,
            ("invalid_header", _) => &mut on.invalid_header,
            ("non_idempotent", _) => &mut on.any_method,
            ("off", _) => &mut is_off,
            _ => return Err(expected("a condition such as error, timeout or http_502", word)),
        } = true;
    }
    Ok(if is_off { Conditions::default() } else { on })
}
