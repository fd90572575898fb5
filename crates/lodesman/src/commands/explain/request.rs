//! `lodesman explain request`: compiles the routes, and prints how one request would be handled.

use std::{net::IpAddr, process::ExitCode};

use clap::{Args, ValueHint};
use http::{HeaderValue, Method};
use lodesman_compile::source_key;
use lodesman_http::HeaderName;
use lodesman_inspect::{SampleRequest, Url, last_good_notice, parse_header};
use lodesman_objects::{Kind, ObjectRef, Severity};

use super::request_text;
use crate::{
    flags::RoutingFlags,
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  lodesman explain request http://app.example.com/cart -f app.yaml
  lodesman explain request https://app.example.com/ -H 'Cookie: ring=staff' -f app.yaml -o json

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

        let RequestFlags { url, headers, method, from } = self.request;
        let request = SampleRequest { url, headers, method, from };
        let (explanation, text) = request.explain(&refresh.table, request_text::render);

        // Show every error, because any of them may be why a better route is missing. Show warnings
        // only for the matching Ingress, or all of them if no Ingress matches.
        let ingress =
            explanation.route.as_ref().and_then(|route| route.source.as_ref()).map(source_key);
        let ingress = ingress.map(|key| ObjectRef::new(Kind::Ingress, key));
        output::show(refresh.reports.iter().filter(|report| {
            report.severity == Severity::Error || ingress.is_none() || report.object == ingress
        }));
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
