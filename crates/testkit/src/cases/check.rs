//! One request of a case, and what must come of it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;

use serde::Deserialize;

use crate::{Reply, Request, Wire};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Check {
    request: CaseRequest,
    times: Option<usize>,
    expect: Expectation,
}

impl Check {
    /// Gives the first way in which the replies differ from the expectation.
    pub(super) async fn run(&self, address: SocketAddr) -> Result<(), String> {
        let describe = |difference| {
            let CaseRequest { host, path, headers, .. } = &self.request;
            format!("{host}{path} {headers:?}: {difference}")
        };
        let request = self.request.build();
        let mut served = Counts::new();
        let mut wire = Wire::connect(address).await;
        for _ in 0..self.times.unwrap_or(1) {
            let reply = wire.exchange(&request).await;
            self.expect.judge(&reply).map_err(describe)?;
            *served.entry(reply.outcome()).or_default() += 1;
            if reply.closes() {
                wire = Wire::connect(address).await;
            }
        }
        match &self.expect.split {
            Some(split) if !is_dealt_as(&served, split) => {
                Err(describe(format!("split is {served:?}, expected {split:?}")))
            }
            _ => Ok(()),
        }
    }
}

type Counts = BTreeMap<String, usize>;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseRequest {
    method: Option<String>,
    host: String,
    path: String,
    #[serde(default)]
    headers: BTreeMap<String, Lines>,
    #[serde(default)]
    body_bytes: usize,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Lines {
    One(String),
    Many(Vec<String>),
}

impl CaseRequest {
    fn build(&self) -> Request {
        let method = self.method.as_deref().unwrap_or("GET");
        let mut request = Request::new(method, &self.path).host(&self.host);
        for (name, lines) in &self.headers {
            let values = match lines {
                Lines::One(value) => std::slice::from_ref(value),
                Lines::Many(values) => values,
            };
            request = values.iter().fold(request, |request, value| request.header(name, value));
        }
        request.body(vec![b'x'; self.body_bytes])
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    status: Option<u16>,
    service: Option<String>,
    split: Option<Counts>,
    upstream_path: Option<String>,
    #[serde(default)]
    upstream_headers: BTreeMap<String, Option<String>>,
    #[serde(default)]
    response_headers: BTreeMap<String, Option<String>>,
}

impl Expectation {
    fn judge(&self, reply: &Reply) -> Result<(), String> {
        if let Some(status) = self.status {
            same("status", reply.status, status)?;
        }
        if let Some(service) = &self.service {
            same("service", &reply.outcome(), service)?;
        }
        for (name, value) in &self.response_headers {
            same(&format!("response header {name}"), &reply.header(name), value)?;
        }
        let echo = || reply.try_echo().ok_or(format!("status {} from no backend", reply.status));
        if let Some(path) = &self.upstream_path {
            same("upstream path", &echo()?.target, path)?;
        }
        for (name, value) in &self.upstream_headers {
            same(&format!("upstream header {name}"), echo()?.header(name), value.as_deref())?;
        }
        Ok(())
    }
}

fn same<T: Debug + PartialEq>(what: &str, seen: T, expected: T) -> Result<(), String> {
    if seen == expected {
        Ok(())
    } else {
        Err(format!("{what} is {seen:?}, expected {expected:?}"))
    }
}

/// An earlier check may have left a cycle of the deck part-dealt, which moves a count by at most
/// the cards of that cycle that are not the biggest member's.
fn is_dealt_as(served: &Counts, split: &Counts) -> bool {
    let cycles = split.values().copied().fold(0, greatest_common_divisor);
    let biggest = split.values().max().expect("a split with members");
    let slack = (split.values().sum::<usize>() - biggest) / cycles;
    served.keys().eq(split.keys())
        && split.iter().all(|(name, &count)| served[name].abs_diff(count) <= slack)
}

fn greatest_common_divisor(left: usize, right: usize) -> usize {
    if right == 0 { left } else { greatest_common_divisor(right, left % right) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_may_be_off_by_a_part_dealt_cycle_and_no_more() {
        let counts = |new, old| Counts::from([("new".to_owned(), new), ("old".to_owned(), old)]);
        assert!(is_dealt_as(&counts(21, 79), &counts(20, 80)));
        assert!(!is_dealt_as(&counts(22, 78), &counts(20, 80)));
        assert!(!is_dealt_as(&Counts::from([("old".to_owned(), 5)]), &counts(1, 4)));
    }
}
