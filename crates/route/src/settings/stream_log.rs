//! The access log's format for TCP and UDP sessions, and for TLS connections that are relayed.
//!
//! As in nginx, sessions have variables of their own. They are kept apart from those of requests,
//! since a snippet is free to use a name such as `$protocol`.

use crate::{observer::Fact, template::VARIABLE_LIMIT};

#[derive(Clone, Debug, Default)]
pub struct StreamLog {
    pub is_disabled: bool,
    pub format: Vec<StreamPart>,
    /// A variable without a value is empty, as JSON needs, and not `-`.
    pub leaves_gaps_empty: bool,
}

/// A piece of a line: text, or the value of a variable.
#[derive(Clone, Debug, PartialEq)]
pub enum StreamPart {
    Text(Box<str>),
    /// A variable that sessions do not have. It never has a value.
    Unknown(Box<str>),
    /// A variable that does not depend on the session, such as the time.
    Ambient(Fact),
    Client,
    ClientPort,
    ProxiedSource,
    ProxiedSourcePort,
    Port,
    Protocol,
    ServerName,
    Status,
    Cause,
    BytesSent,
    BytesReceived,
    SessionTime,
    Namespace,
    SourceName,
    Service,
    ServicePort,
    Upstream,
    UpstreamAddress,
    UpstreamConnectTime,
}

impl StreamLog {
    pub fn set_format(&mut self, text: &str) -> Result<(), String> {
        if text.matches('$').count() > VARIABLE_LIMIT {
            return Err(format!("a text may hold {VARIABLE_LIMIT} variables"));
        }
        let mut pieces = text.split('$');
        let mut format = vec![StreamPart::Text(pieces.next().unwrap_or_default().into())];
        for piece in pieces {
            let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = match piece.strip_prefix('{') {
                Some(braced) => braced.split_once('}').ok_or("`${` is never closed")?,
                None => piece.split_at(end.unwrap_or(piece.len())),
            };
            if name.is_empty() {
                return Err("`$` must be followed by a variable's name".into());
            }
            format.extend([StreamPart::named(name), StreamPart::Text(rest.into())]);
        }
        self.format = format;
        Ok(())
    }

    pub fn unknown_variables(&self) -> impl Iterator<Item = &str> {
        self.format.iter().filter_map(|part| match part {
            StreamPart::Unknown(name) => Some(&**name),
            _ => None,
        })
    }
}

impl StreamPart {
    fn named(name: &str) -> Self {
        match &*name.to_ascii_lowercase() {
            "time_local" => Self::Ambient(Fact::TimeLocal),
            "time_iso8601" => Self::Ambient(Fact::TimeIso8601),
            "msec" => Self::Ambient(Fact::Milliseconds),
            "hostname" => Self::Ambient(Fact::Hostname),
            "pid" => Self::Ambient(Fact::Process),
            "remote_addr" => Self::Client,
            "remote_port" => Self::ClientPort,
            "proxy_protocol_addr" => Self::ProxiedSource,
            "proxy_protocol_port" => Self::ProxiedSourcePort,
            "server_port" => Self::Port,
            "protocol" => Self::Protocol,
            "ssl_preread_server_name" | "ssl_server_name" => Self::ServerName,
            "status" => Self::Status,
            "lodesman_cause" => Self::Cause,
            "bytes_sent" | "upstream_bytes_received" => Self::BytesSent,
            "bytes_received" | "upstream_bytes_sent" => Self::BytesReceived,
            "session_time" => Self::SessionTime,
            "namespace" => Self::Namespace,
            "ingress_name" => Self::SourceName,
            "service_name" => Self::Service,
            "service_port" => Self::ServicePort,
            "proxy_upstream_name" => Self::Upstream,
            "upstream_addr" => Self::UpstreamAddress,
            "upstream_connect_time" => Self::UpstreamConnectTime,
            _ => Self::Unknown(name.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_format_leaves_the_last_good_one() {
        let mut log = StreamLog::default();
        log.set_format("[${status}x] $request_uri").unwrap();
        for bad in ["$", "a $ b", "${status", "${}", &"$pid".repeat(VARIABLE_LIMIT + 1)] {
            assert!(log.set_format(bad).is_err(), "{bad}");
        }
        let text = |text: &str| StreamPart::Text(text.into());
        assert_eq!(log.format[..3], [text("["), StreamPart::Status, text("x] ")]);
        assert_eq!(log.unknown_variables().collect::<Vec<_>>(), ["request_uri"]);
    }
}
