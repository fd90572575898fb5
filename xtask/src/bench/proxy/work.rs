//! The job that every contender is given, and the proof that it does it.
//!
//! A header rule and a cookie rule each lead to the `new` version. Other requests are split 80/20
//! between `old` and `new`. The backend gets ingress-nginx's forwarded headers and a request id,
//! over pooled connections, and answers with 1 KiB.

use anyhow::ensure;
use lodesman_testkit::{Client, HOST, Request, eventually};

use super::contender::Contender;
use super::workload::Workload;

pub const RULE_HEADER: (&str, &str) = ("x-canary", "always");
pub const RULE_COOKIE: (&str, &str) = ("ring", "staff");
pub const NEW_PERCENT: usize = 20;
pub const OLD_PERCENT: usize = 100 - NEW_PERCENT;
pub const REPLY_BYTES: usize = 1024;
pub const LARGE_PATH: &str = "/large";
pub const LARGE_BYTES: usize = 1 << 20;

/// So high that no contender reconnects, on either side, within a round.
pub const REQUESTS_PER_CONNECTION: u32 = 100_000_000;

/// What measured requests carry. Both rules have to be tried, and neither matches.
pub const REQUEST_HEADERS: &[(&str, &str)] = &[
    ("Host", HOST),
    ("User-Agent", "lodesman-bench"),
    ("Accept", "*/*"),
    ("Cookie", "session=0123456789abcdef; ring=public"),
];

/// Here the origin lists the [`FORWARDED`] headers that it got, one a line.
pub const HEADERS_PATH: &str = "/headers";
pub const FORWARDED: [&str; 9] = [
    "host",
    "x-request-id",
    "x-real-ip",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-forwarded-scheme",
    "x-scheme",
];

/// Asks in the workload's protocol.
pub async fn verify(contender: &Contender, workload: Workload) -> anyhow::Result<()> {
    const DRAWS: usize = 2000;
    let mut client = match workload.is_secure() {
        true => Client::tls(contender.https(), HOST, workload.protocol()).await?,
        false => Client::plain(contender.http(), workload.protocol()).await?,
    };

    let cookie = format!("session=1; {}={}", RULE_COOKIE.0, RULE_COOKIE.1);
    for (name, value) in [RULE_HEADER, ("cookie", &cookie)] {
        let new = count_new(&mut client, &Request::get("/").header(name, value), 20).await?;
        ensure!(new == 20, "only {new} of 20 requests with `{name}: {value}` reached new");
    }

    let others = REQUEST_HEADERS.iter().filter(|(name, _)| *name != "Host");
    let measured =
        others.fold(Request::get("/"), |request, (name, value)| request.header(name, value));
    let percent = count_new(&mut client, &measured, DRAWS).await? * 100 / DRAWS;
    // Over five standard deviations, for those that split at random.
    ensure!(percent.abs_diff(NEW_PERCENT) <= 5, "{percent}% reached new, not {NEW_PERCENT}%");

    let listed = client.try_send(&Request::get(HEADERS_PATH)).await?.text();
    for name in FORWARDED {
        let value = listed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        ensure!(value.is_some_and(|value| !value.is_empty()), "the backend got no {name}");
    }

    let length = client.try_send(&Request::get(LARGE_PATH)).await?.body.len();
    ensure!(length == LARGE_BYTES, "the large reply had {length} bytes");
    if contender.setup.logs {
        let lines = || contender.process.stdout().matches("lodesman-bench").count();
        eventually("each request is logged", async || lines() == DRAWS).await;
    }
    Ok(())
}

async fn count_new(client: &mut Client, request: &Request, times: usize) -> anyhow::Result<usize> {
    let mut new = 0;
    for _ in 0..times {
        let reply = client.try_send(request).await?;
        let (status, length) = (reply.status, reply.body.len());
        ensure!((status, length) == (200, REPLY_BYTES), "status {status} with {length} bytes");
        new += usize::from(reply.body.starts_with(b"new"));
    }
    Ok(new)
}
