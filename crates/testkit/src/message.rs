//! Requests and replies as tests write and read them.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, Version};
use serde::{Deserialize, Serialize};

use crate::Protocol;
use crate::body::{self, Body};

/// The host of requests and of Ingress rules, unless a test names another.
pub const HOST: &str = "app.example.com";

/// A request, for [`HOST`] unless it says otherwise.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    target: String,
    host: String,
    headers: Vec<(String, String)>,
    body: Bytes,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self {
            method: method.to_owned(),
            target: target.to_owned(),
            host: HOST.to_owned(),
            headers: Vec::new(),
            body: Bytes::new(),
        }
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    pub fn post(target: &str) -> Self {
        Self::new("POST", target)
    }

    pub fn host(mut self, host: &str) -> Self {
        host.clone_into(&mut self.host);
        self
    }

    /// Adds a header line; a name may repeat.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// The request in HTTP/1.1, exactly as written: nothing is checked, escaped or lower-cased.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut head =
            format!("{} {} HTTP/1.1\r\nHost: {}\r\n", self.method, self.target, self.host);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        if !self.body.is_empty() {
            head += &format!("Content-Length: {}\r\n", self.body.len());
        }
        [head.as_bytes(), b"\r\n", &self.body].concat()
    }

    pub(crate) fn to_hyper(&self, protocol: Protocol, scheme: &str) -> http::Request<Body> {
        let builder = http::Request::builder().method(self.method.as_str());
        let mut builder = match protocol {
            Protocol::Http1 => builder.uri(&self.target).header("host", &self.host),
            Protocol::Http2 => builder.uri(format!("{scheme}://{}{}", self.host, self.target)),
        };
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        builder.body(body::whole(self.body.clone())).expect("a well-formed request")
    }
}

/// A request as it reached an echo backend.
#[derive(Debug, Deserialize, Serialize)]
pub struct Echo {
    /// The backend's name.
    pub service: String,
    pub method: String,
    /// Path and query, untouched.
    pub target: String,
    /// `HTTP/1.1` or `HTTP/2.0`.
    pub version: String,
    /// HTTP/2's `:authority`, or else `Host`.
    pub host: Option<String>,
    /// By lower-case name, with repeated lines joined by `, `.
    pub headers: BTreeMap<String, String>,
    pub body_bytes: usize,
}

impl Echo {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_ascii_lowercase()).map(String::as_str)
    }
}

/// A reply as the client saw it.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Reply {
    /// A header's lines, joined with `, `.
    pub fn header(&self, name: &str) -> Option<String> {
        joined(&self.headers, name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// What the echo backend saw. Fails the test if the reply is not an echo.
    #[track_caller]
    pub fn echo(&self) -> Echo {
        let Some(echo) = self.try_echo() else { panic!("no echo backend answered: {self:?}") };
        echo
    }

    pub fn try_echo(&self) -> Option<Echo> {
        serde_json::from_slice(&self.body).ok()
    }

    /// Who answered: the echo backend's name, or else the status, such as `"404"`.
    pub fn outcome(&self) -> String {
        self.try_echo().map_or_else(|| self.status.to_string(), |echo| echo.service)
    }

    /// Whether the server said that it closes the connection after this reply.
    pub fn closes(&self) -> bool {
        self.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"))
    }
}

/// A request as a scripted backend saw it.
#[derive(Debug)]
pub struct Received {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub(crate) fn joined(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(name).iter();
    let values: Vec<_> = lines.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(", "))
}
