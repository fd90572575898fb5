//! wrk makes the loads that keep HTTP/1.1 connections alive.

use std::fs;
use std::process::Command;

use lodesman_testkit::{Wrk, WrkReport, tools};

use super::{CONCURRENCY, Outcome, Workload};
use crate::bench::machine::Core;
use crate::bench::proxy::contender::Contender;
use crate::bench::proxy::work::LARGE_PATH;

/// What is in flight when wrk stops is paid for and not counted, which matters with few replies.
const LARGE_CONCURRENCY: u32 = 16;

pub fn command(
    workload: Workload,
    contender: &Contender,
    core: Core,
    seconds: u32,
) -> anyhow::Result<Command> {
    let mut command = core.command(&tools::WRK.path()?)?;
    if let Some(script) = script(workload, contender) {
        let file = contender.folder().join("wrk.lua");
        fs::write(&file, script)?;
        command.arg("--script").arg(file);
    }
    let (url, connections) = match workload {
        Workload::Tls => (format!("https://{}/", contender.https()), CONCURRENCY),
        Workload::Large => (format!("http://{}{LARGE_PATH}", contender.http()), LARGE_CONCURRENCY),
        _ => (format!("http://{}/", contender.http()), CONCURRENCY),
    };
    command.args(Wrk { url, headers: workload.headers(), connections, seconds }.arguments());
    Ok(command)
}

pub fn read(output: &str) -> Option<Outcome> {
    let WrkReport { requests, failures, requests_per_second, p99 } =
        WrkReport::parse(output).ok()?;
    Some(Outcome { requests, failures, requests_per_second, p99: Some(p99) })
}

fn script(workload: Workload, contender: &Contender) -> Option<String> {
    match workload {
        Workload::Paced(rest) if !rest.is_zero() => {
            let longest = 2e3 * rest.as_secs_f64();
            Some(format!("function delay() return math.random() * {longest} end"))
        }
        Workload::Tour => {
            let routes = contender.setup.routes.by_host();
            let stops = routes.iter().flat_map(|(host, paths)| {
                paths.iter().map(move |path| format!("'{host}{path}',\n"))
            });
            Some(format!(
                "local stops, at = {{ {} }}, 0
                function init()
                    for number, stop in ipairs(stops) do
                        wrk.headers.Host, wrk.path = stop:match('([^/]*)(.*)')
                        stops[number] = wrk.format()
                    end
                end
                function request()
                    at = at % #stops + 1
                    return stops[at]
                end",
                stops.collect::<String>()
            ))
        }
        _ => None,
    }
}
