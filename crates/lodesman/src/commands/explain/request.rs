//! `lodesman explain request`

mod url;

use std::{collections::BTreeSet, net::IpAddr, process::ExitCode, str::FromStr};

use anyhow::Context;
use clap::{Args, ValueHint};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::HOST};
use lodesman_objects::{Kind, ObjectRef, Report, Severity};
use lodesman_routing::{Connection, Explanation, RequestHead, RouteTable, explain};

use self::url::Url;
use super::request_text;
use crate::{
    columns::some_of,
    output::{self, Format},
    routes::RoutingFlags,
};

const EXAMPLES: &str = "\
Examples:
  lodesman explain request http://app.example.com/cart -f app.yaml
  lodesman explain request https://app.example.com/ -H 'Cookie: ring=staff' -f app.yaml -o json

Nothing is sent: the answer comes from the code that routes real requests.";

/// Show the route, the rule, the shares and the endpoints for one request
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Request {
    #[command(flatten)]
    question: Question,

    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    routing: RoutingFlags,
}

#[derive(Args)]
pub struct Question {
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

        let (explanation, text) = self.question.ask(&refresh.table)?;

        // An error anywhere may be why a route is missing, and so may anything when there is none.
        let ingress = explanation.route.as_ref().and_then(|route| route.ingress.clone());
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

/// A proxy that saw an object before it broke keeps its last good values, and nobody else can know
/// those for certain. This says so, if one of the reports may bear on the explanation.
pub fn last_good_notice(explanation: &Explanation, reports: &[Report]) -> Option<String> {
    let ingress = explanation.route.as_ref().and_then(|route| route.ingress.as_ref());
    let subject = |report: &Report| {
        let (field, is_error) = (report.field.to_string(), report.severity == Severity::Error);
        let Some(object) = &report.object else {
            return report.file.as_ref().filter(|_| is_error).map(|file| file.to_string());
        };
        let bears = match (object.kind, ingress) {
            // A bad value that ingress-nginx passes over is only a warning, and is replaced too.
            (Kind::Ingress, Some(ingress)) if object.key == *ingress => {
                is_error || report.severity == Severity::Warning && field.contains("annotations")
            }
            // It may be a canary of this route.
            (Kind::Ingress, Some(ingress)) => {
                is_error && object.key.namespace == ingress.namespace && field.contains("/canary")
            }
            _ => is_error,
        };
        bears.then(|| object.to_string())
    };
    let subjects: BTreeSet<_> = reports.iter().filter_map(subject).collect();
    (!subjects.is_empty()).then(|| {
        format!(
            "`lodesman check` finds fault with {}. Where a value is broken, a running proxy serves \
             the last good rules that it has seen, so it may answer otherwise",
            some_of(subjects.iter(), 3)
        )
    })
}

impl Question {
    /// The explanation, and the same laid out for people.
    pub fn ask(self, table: &RouteTable) -> anyhow::Result<(Explanation, String)> {
        let mut headers: HeaderMap = self.headers.into_iter().collect();
        headers.entry(HOST).or_insert(self.url.host);
        let mut request =
            http::Request::builder().method(self.method).uri(self.url.target).body(())?;
        *request.headers_mut() = headers;
        let port = if self.url.secure { 443 } else { 80 };
        let connection = Connection::new((self.from, 0).into(), port, self.url.secure);
        let request = RequestHead::imagined(&request, &connection, &table.settings);
        let explanation = explain(table, &request);
        let text = request_text::render(&request, &explanation);
        Ok((explanation, text))
    }
}

/// A line with the URL, perhaps after a method, and then a line for each header.
impl FromStr for Question {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let first = lines.next().context("give a URL")?;
        let is_method =
            |(word, _): &(&str, &str)| word.bytes().all(|byte| byte.is_ascii_uppercase());
        let (method, url) = first.split_once(' ').filter(is_method).unwrap_or(("GET", first));
        let headers = lines.map(parse_header).collect::<Result<_, _>>()?;
        Ok(Self {
            url: url.trim().parse()?,
            headers,
            method: method.parse()?,
            from: [127, 0, 0, 1].into(),
        })
    }
}

fn parse_header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("write a header as 'Name: value'")?;
    Ok((name.parse()?, value.trim_ascii().parse()?))
}
