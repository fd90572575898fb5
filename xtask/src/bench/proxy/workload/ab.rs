//! ab makes the load of new connections. Unlike wrk, it never resumes a TLS session.

use std::process::Command;

use lodesman_testkit::tools;

use super::Outcome;
use crate::bench::machine::Core;
use crate::bench::proxy::contender::Contender;
use crate::bench::proxy::work::REQUEST_HEADERS;

/// Handshakes under way when ab stops are paid for and not counted, so there are few.
const CONCURRENCY: &str = "8";

pub fn command(contender: &Contender, core: Core, seconds: u32) -> anyhow::Result<Command> {
    let mut command = core.command(&tools::AB.path()?)?;
    command.args(["-q", "-c", CONCURRENCY, "-t", &seconds.to_string()]);
    for (name, value) in REQUEST_HEADERS {
        command.arg("-H").arg(format!("{name}: {value}"));
    }
    command.arg(format!("https://{}/", contender.https()));
    Ok(command)
}

pub fn read(output: &str) -> Option<Outcome> {
    let after =
        |label| output.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next();
    let count = |label| after(label)?.parse::<u64>().ok();
    after("Server Temp Key:").filter(|group| *group == "X25519")?;
    Some(Outcome {
        requests: count("Complete requests:")?,
        failures: count("Failed requests:")? + count("Non-2xx responses:").unwrap_or(0),
        requests_per_second: after("Requests per second:")?.parse().ok()?,
        p99: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_status_counts_as_a_failure() {
        let output = "Server Temp Key:  X25519 253 bits\nComplete requests:      90\nFailed requests:        1\n\
            Non-2xx responses:      2\nRequests per second:    90.50 [#/sec] (mean)";
        let expected = Outcome { requests: 90, failures: 3, requests_per_second: 90.5, p99: None };
        assert_eq!(read(output), Some(expected));
    }
}
