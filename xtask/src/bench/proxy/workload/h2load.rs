//! h2load makes the HTTP/2 load.

use std::process::Command;

use lodesman_testkit::{HOST, tools};

use super::{CONCURRENCY, Outcome};
use crate::bench::machine::Core;
use crate::bench::proxy::contender::Contender;
use crate::bench::proxy::work::REQUEST_HEADERS;

const STREAMS: u32 = 8;

pub fn command(contender: &Contender, core: Core, seconds: u32) -> anyhow::Result<Command> {
    let mut command = core.command(&tools::H2LOAD.path()?)?;
    let headers = REQUEST_HEADERS.iter().filter(|(name, _)| *name != "Host");
    command
        .arg(format!("--clients={}", CONCURRENCY / STREAMS))
        .arg(format!("--max-concurrent-streams={STREAMS}"))
        .arg(format!("--duration={seconds}"))
        .args(headers.map(|(name, value)| format!("--header={name}: {value}")))
        .arg(format!("--connect-to={}", contender.https()))
        .arg(format!("https://{HOST}/"));
    Ok(command)
}

pub fn read(output: &str) -> Option<Outcome> {
    let figure = |start: &str, unit: &str| {
        let line = output.lines().find_map(|line| line.strip_prefix(start))?;
        line.split(',').find_map(|part| part.strip_suffix(unit)).map(str::trim)
    };
    let count = |unit| figure("requests:", unit)?.parse::<u64>().ok();
    // It falls back to HTTP/1.1 without complaint.
    output.lines().find(|line| *line == "Application protocol: h2")?;
    Some(Outcome {
        requests: count("done")?,
        failures: count("failed")?,
        requests_per_second: figure("finished in", "req/s")?.parse().ok()?,
        p99: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_count_and_only_http2_does() {
        let output = "Application protocol: h2\nfinished in 1.00s, 90.50 req/s, 1.00MB/s\n\
            requests: 90 total, 99 started, 90 done, 87 succeeded, 3 failed, 1 errored, 0 timeout";
        let expected = Outcome { requests: 90, failures: 3, requests_per_second: 90.5, p99: None };
        assert_eq!(read(output), Some(expected));
        assert_eq!(read(&output.replace("h2", "http/1.1")), None);
    }
}
