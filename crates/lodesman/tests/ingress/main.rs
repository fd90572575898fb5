//! `lodesman ingress -f` as its users see it: manifests in, real sockets, logs and metrics out.
//!
//! The topics are modules of one test program, because linking takes longer than most of them run.

// clippy.toml allows these inside `#[test]` functions only, not in their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod backends;
mod bad_input;
mod connections;
mod faults;
mod gateway;
mod guards;
mod obedient;
mod releases;
mod responses;
mod routing;
mod telemetry;
mod tls;

use std::collections::BTreeMap;

use lodesman_testkit::{Backend, Ingress, Lodesman, LodesmanBuilder, Request};

const BINARY: &str = env!("CARGO_BIN_EXE_lodesman");

/// What a scripted backend sends when the reply does not matter.
const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

const MEBIBYTE: usize = 1024 * 1024;

fn lodesman() -> LodesmanBuilder {
    Lodesman::builder(BINARY)
}

/// A proxy that sends all of the usual host to `backend`.
fn in_front_of(backend: &Backend) -> LodesmanBuilder {
    lodesman().with(backend).with(&Ingress::to(backend.name()))
}

/// One Ingress whose `/` leads to the Services `old` and `new`.
fn release(weights: &str) -> Ingress {
    Ingress::new("app").prefix("/", "old").prefix("/", "new").annotation("service-weight", weights)
}

/// Sends `request` `times` times on one connection, and counts who answered.
async fn tally(proxy: &Lodesman, request: &Request, times: usize) -> BTreeMap<String, usize> {
    let (mut client, mut counts) = (proxy.client().await, BTreeMap::new());
    for _ in 0..times {
        *counts.entry(client.send(request).await.outcome()).or_default() += 1;
    }
    counts
}

fn counts<const N: usize>(expected: [(&str, usize); N]) -> BTreeMap<String, usize> {
    expected.into_iter().map(|(outcome, count)| (outcome.to_owned(), count)).collect()
}

/// The two places where a default can be changed.
#[derive(Clone, Copy, Debug)]
enum Switch {
    Annotation,
    ConfigMap,
}

impl Switch {
    const BOTH: [Self; 2] = [Self::Annotation, Self::ConfigMap];

    /// A proxy with `ingress`, for which `name` is set to `value` in this place.
    fn set(self, ingress: Ingress, name: &str, value: &str) -> LodesmanBuilder {
        println!("{name}: {value}, as {self:?}");
        match self {
            Self::Annotation => lodesman().with(&ingress.annotation(name, value)),
            Self::ConfigMap => lodesman().with(&ingress).setting(name, value),
        }
    }
}
