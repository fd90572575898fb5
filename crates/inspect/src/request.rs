//! A request that a user describes, in order to see how it would be routed.

use std::{net::IpAddr, str::FromStr};

use anyhow::Context;
use http::{HeaderValue, Method};
use lodesman_http::{HeaderName, Headers, Request, header};
use lodesman_objects::Key;
use lodesman_route::{
    Connection, Entrance, Explanation, QualifiedName, RequestHead, RouteTable, explain,
};

use crate::url::Url;

/// The parts of a request that routing looks at. It is never sent.
pub struct SampleRequest {
    pub url: Url,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub method: Method,
    /// The client's address.
    pub from: IpAddr,
    /// The Gateway that it is sent to. Without one, the URL decides.
    pub gateway: Option<Key>,
}

impl SampleRequest {
    /// Explains how `table` routes the request. Also returns what `render` makes of the explanation.
    /// It fails if there is no listener for the URL, or more than one.
    pub fn explain(
        self,
        table: &RouteTable,
        render: impl FnOnce(&RequestHead<'_>, &Explanation) -> String,
    ) -> Result<(Explanation, String), String> {
        let mut headers = Headers::default();
        self.headers.iter().for_each(|(name, value)| headers.append(name, value));
        if !headers.contains(&header::HOST) {
            headers.append(&header::HOST, self.url.host);
        }
        let (method, target) = (self.method, self.url.target);
        let request = Request { method, target, headers, ..Request::default() };
        // The host is read as the proxy reads it, which needs some connection.
        let any = Connection::new((self.from, 0).into(), 0, self.url.secure);
        let host =
            RequestHead::imagined(&request, &any, &table.settings).host().unwrap_or_default();
        let gateway = self.gateway.map(|Key { namespace, name }| QualifiedName { namespace, name });
        let entrance = Entrance {
            client: self.from,
            is_secure: self.url.secure,
            port: self.url.port,
            host: &host,
            gateway: gateway.as_ref(),
        };
        let connection = entrance.connect(table)?;
        let request = RequestHead::imagined(&request, &connection, &table.settings);
        let explanation = explain(table, &request);
        let text = render(&request, &explanation);
        Ok((explanation, text))
    }
}

/// Parses what is typed into the release page's Explain box: a line with an optional method and the
/// URL, then one line for each header.
impl FromStr for SampleRequest {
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
            gateway: None,
        })
    }
}

/// Parses `Name: value`.
pub fn parse_header(line: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').context("write a header as 'Name: value'")?;
    Ok((name.parse()?, value.trim_ascii().parse()?))
}
