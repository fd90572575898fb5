//! Settings that only size nginx's buffers. Responses stream, and their heads may be 64 KiB.

use crate::{
    Policy,
    annotations::{Declaration, declare, set, value::*},
};

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    size("proxy-buffer-size", "A response's head may always be 64 KiB."),
    size("proxy-busy-buffers-size", "Responses stream."),
    size("proxy-max-temp-file-size", "Responses never go to disk."),
    declare::<Policy>("proxy-buffers-number", "", "Responses stream.", |_, text| {
        count(text).map(drop)
    })
    .also_key()
    .inert(),
    declare::<Policy>(
        "proxy-buffering",
        "",
        "Responses stream at the client's pace. Only `limit-rate` asks whether it is `on`.",
        |policy, text| set(&mut policy.limits.is_buffered, switch(text)),
    )
    .also_key()
    .inert(),
];

const fn size(name: &'static str, help: &'static str) -> Declaration<Policy> {
    declare::<Policy>(name, "", help, |_, text| size_limit(text).map(drop)).also_key().inert()
}
