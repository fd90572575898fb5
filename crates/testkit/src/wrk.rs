//! Load from wrk, an outside judge.

use std::time::Duration;

use anyhow::Context;

/// One run of wrk on one thread. Give [`Self::arguments`] to [`tools::WRK`](crate::tools::WRK).
pub struct Wrk<'a> {
    pub url: String,
    pub headers: &'a [(&'a str, &'a str)],
    pub connections: u32,
    pub seconds: u32,
}

impl Wrk<'_> {
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![
            "--threads=1".to_owned(),
            format!("--connections={}", self.connections),
            format!("--duration={}s", self.seconds),
            // By default a reply slower than 2 s is an error, which a busy machine can cause.
            "--timeout=10s".to_owned(),
            "--latency".to_owned(),
        ];
        let header = |(name, value): &(&str, &str)| format!("--header={name}: {value}");
        arguments.extend(self.headers.iter().map(header));
        arguments.push(self.url.clone());
        arguments
    }
}

#[derive(Debug, PartialEq)]
pub struct WrkReport {
    pub requests: u64,
    /// Socket errors, timeouts and replies of 400 and above.
    pub failures: u64,
    pub requests_per_second: f64,
    pub p99: Duration,
}

impl WrkReport {
    pub fn parse(output: &str) -> anyhow::Result<Self> {
        Self::read(output).with_context(|| format!("cannot read wrk's report:\n{output}"))
    }

    fn read(output: &str) -> Option<Self> {
        let lines = || output.lines().map(str::trim);
        let after = |label| lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
        let failures = ["Socket errors:", "Non-2xx or 3xx responses:"]
            .into_iter()
            .filter_map(after)
            .flat_map(|counts| counts.split([' ', ',']))
            .filter_map(|word| word.parse::<u64>().ok());
        Some(Self {
            requests: lines().find_map(|line| line.split_once(" requests in "))?.0.parse().ok()?,
            failures: failures.sum(),
            requests_per_second: after("Requests/sec:")?.parse().ok()?,
            p99: duration(after("99%")?)?,
        })
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let seconds = match unit {
        "us" => 1e-6,
        "ms" => 1e-3,
        "s" => 1.0,
        _ => return None,
    };
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_error_counts_as_a_failure() {
        let output = "  Latency Distribution\n     99%    1.50ms\n  900 requests in 1.00s, 1MB read\n  \
                      Socket errors: connect 1, read 2, write 0, timeout 4\n  \
                      Non-2xx or 3xx responses: 10\nRequests/sec:    899.50\n";
        let p99 = Duration::from_micros(1500);
        let expected = WrkReport { requests: 900, failures: 17, requests_per_second: 899.5, p99 };
        assert_eq!(WrkReport::parse(output).unwrap(), expected);
    }

    #[test]
    fn a_run_that_never_connected_is_an_error() {
        assert!(WrkReport::parse("unable to connect to 127.0.0.1:1 Connection refused").is_err());
    }
}
