//! `lodesman explain request`: compiles the routes, and prints how one request would be handled.

use std::{net::IpAddr, process::ExitCode};

use clap::{Args, ValueHint};
use http::{HeaderValue, Method};
use lodesman_compile::source_key;
use lodesman_http::HeaderName;
use lodesman_inspect::{SampleRequest, Url, last_good_notice, parse_header};
use lodesman_objects::{Key, Kind, ObjectRef, Report, Severity};
use lodesman_route::Explanation;

use super::request_text;
use crate::{
    flags::RoutingFlags,
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  lodesman explain request http://app.example.com/cart -f app.yaml
  lodesman explain request https://app.example.com/ -H 'Cookie: ring=staff' -f app.yaml -o json
  lodesman explain request http://app.example.com:8080/ --gateway infra/edge

The URL's port and host select a Gateway's listener.
Nothing is sent: the answer comes from the code that routes real requests.";

/// Show how one request is routed: its route, rule, traffic shares and endpoints
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Request {
    #[command(flatten)]
    request: RequestFlags,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    routing: RoutingFlags,
}

#[derive(Args)]
struct RequestFlags {
    /// The request's URL; without a scheme it is http
    #[arg(value_hint = ValueHint::Url)]
    url: Url,

    /// A request header, as 'Name: value'; may be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = parse_header)]
    headers: Vec<(HeaderName, HeaderValue)>,

    /// The request's method
    #[arg(short = 'X', long = "request", value_name = "METHOD", default_value = "GET")]
    method: Method,

    /// The address that the request comes from
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    from: IpAddr,

    /// The Gateway that the request is sent to [default: the Ingresses if they have the host, or
    /// else the one Gateway that serves it]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    gateway: Option<Key>,
}

impl Request {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let refresh = self.routing.read()?;
        if refresh.failed {
            output::show(
                refresh.reports.iter().filter(|report| report.severity == Severity::Error),
            );
            return Ok(ExitCode::FAILURE);
        }

        let RequestFlags { url, headers, method, from, gateway } = self.request;
        let request = SampleRequest { url, headers, method, from, gateway: gateway.clone() };
        let explained = request.explain(&refresh.table, request_text::render);
        let explanation = explained.as_ref().ok().map(|(explanation, _)| explanation);
        output::show(refresh.reports.iter().filter(|report| may_matter(report, explanation)));
        let (explanation, text) = explained.map_err(anyhow::Error::msg)?;
        let found = explanation.listener.as_ref().map(|listener| source_key(&listener.gateway));
        if let Some(asked) = gateway.filter(|asked| found.as_ref() != Some(asked)) {
            let other =
                found.map_or("the Ingresses".into(), |found| format!("the Gateway {found}"));
            output::warning(&format!("{asked} shares this port, and the host goes to {other}"));
        }
        if self.routing.source.paths.is_empty() {
            last_good_notice(&explanation, &refresh.reports).inspect(|it| output::warning(it));
        }
        match self.output {
            Format::Json => output::print_json(&explanation)?,
            Format::Text => output::print(&text)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Every error may matter, because any of them may be why a better route is missing. Of the
/// warnings, those about the matching route and its Gateway do, or all of them if no route matches.
fn may_matter(report: &Report, explanation: Option<&Explanation>) -> bool {
    let route = explanation.and_then(|it| it.route.as_ref()?.source.as_ref());
    let gateway = explanation.and_then(|it| Some(&it.listener.as_ref()?.gateway));
    let is_about = |ObjectRef { kind, key }: &ObjectRef| {
        // A policy may change how any backend of a Gateway is reached.
        *kind == Kind::BackendTLSPolicy && gateway.is_some()
            || route
                .iter()
                .chain(&gateway)
                .any(|it| it.kind == kind.name() && source_key(it) == *key)
    };
    report.severity == Severity::Error || route.is_none() || report.object.iter().any(is_about)
}
