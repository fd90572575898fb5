//! Proves that a contender does [the work](super::work) before it is timed.

use anyhow::ensure;
use lodesman_testkit::{Client, HOST, Request, eventually};

use super::contender::{Api, Contender};
use super::work::{
    FORWARDED, FORWARDED_BY_NGINX_ALONE, HEADERS_PATH, LARGE_BYTES, LARGE_PATH, MATCHING_COOKIES,
    NEW_PERCENT, REPLY_BYTES, RULE_HEADER,
};
use super::workload::Workload;

/// Asks in the workload's protocol.
pub async fn verify(contender: &Contender, workload: Workload) -> anyhow::Result<()> {
    const DRAWS: usize = 2000;
    let mut client = match workload.is_secure() {
        true => Client::tls(contender.https(), HOST, workload.protocol()).await?,
        false => Client::plain(contender.http(), workload.protocol()).await?,
    };

    for (name, value) in [RULE_HEADER, ("cookie", MATCHING_COOKIES)] {
        let new = count_new(&mut client, &Request::get("/").header(name, value), 20).await?;
        ensure!(new == 20, "only {new} of 20 requests with `{name}: {value}` reached new");
    }

    let others = workload.headers().iter().filter(|(name, _)| *name != "Host");
    let measured =
        others.fold(Request::get("/"), |request, (name, value)| request.header(name, value));
    let percent = count_new(&mut client, &measured, DRAWS).await? * 100 / DRAWS;
    // Over five standard deviations, for those that split at random.
    ensure!(percent.abs_diff(NEW_PERCENT) <= 5, "{percent}% reached new, not {NEW_PERCENT}%");

    let listed = client.try_send(&Request::get(HEADERS_PATH)).await?.text();
    let is_due = |name: &&str| {
        contender.setup.api != Api::HttpRoute || !FORWARDED_BY_NGINX_ALONE.contains(name)
    };
    for name in FORWARDED.into_iter().filter(is_due) {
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
