//! The form in which a request reaches an HTTP backend.

use crate::{
    Policy,
    annotations::{Declaration, declare, set, value::*},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Sending {
    pub buffers: bool,
    /// The bytes of a buffered body that may stay in memory.
    pub memory: usize,
    pub is_http10: bool,
    /// The value of `Connection`.
    pub connection: Option<&'static str>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "proxy-request-buffering",
        "on",
        "`on` takes in a request's whole body before a backend is asked; `off` streams it.",
        |policy, text| set(&mut policy.sending.buffers, switch(text)),
    )
    .also_key(),
    declare::<Policy>(
        "client-body-buffer-size",
        "64k",
        "A buffered body that is larger goes to disk. Less than `64k` counts as `64k`.",
        |policy, text| {
            let bytes = size_limit(text)?.unwrap_or(0);
            set(&mut policy.sending.memory, Ok(usize::try_from(bytes).unwrap_or(usize::MAX)))
        },
    )
    .also_key(),
    declare::<Policy>(
        "proxy-http-version",
        "1.1",
        "`1.1` or `1.0`, towards an HTTP backend.",
        |policy, text| {
            set(&mut policy.sending.is_http10, one_of(text, &[("1.1", false), ("1.0", true)]))
        },
    )
    .also_key(),
    declare(
        "connection-proxy-header",
        "",
        "The `Connection` header that a backend gets: `close` or `keep-alive`.",
        |policy, text| {
            let choices = ["close", "keep-alive"].map(|choice| (choice, choice));
            set(&mut policy.sending.connection, one_of(text, &choices))
        },
    ),
];

impl Sending {
    /// Whether the backend is led to close the connection after its response.
    pub fn closes(&self) -> bool {
        self.connection.map_or(self.is_http10, |option| option == "close")
    }
}
