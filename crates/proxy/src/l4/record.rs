//! The record of one TCP connection or UDP session. It is counted and logged when it is dropped, so
//! that happens however the session ends.

use std::{
    fmt::Display,
    io::Write,
    net::SocketAddr,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use lodesman_http::Headers;
use lodesman_route::{
    Backend, Cause, Connection, Endpoint, Source, settings::stream_log::StreamPart,
};

use crate::{
    panics,
    request::variables::{ambient, seconds},
    telemetry::{
        Pace,
        error_log::log_cause,
        streams::{StreamBytes, StreamLabels, session_status},
    },
    worker::Worker,
};

/// A long UDP session may move between endpoints without end.
const ENDPOINTS_KEPT: usize = 8;

pub(crate) struct Record {
    pub worker: Rc<Worker>,
    labels: StreamLabels,
    backend: Option<Arc<Backend>>,
    pub client: SocketAddr,
    /// The client that a PROXY protocol header named, whether or not it is believed.
    pub proxied: Option<SocketAddr>,
    pub server_name: Option<Box<str>>,
    started: Instant,
    /// The endpoints that were tried, in order.
    endpoints: Vec<Endpoint>,
    connect_time: Option<Duration>,
    /// The bytes from the client, and those to it.
    received: u64,
    sent: u64,
    /// Set once the session counts as open.
    totals: Option<Arc<StreamBytes>>,
    /// Why the session has failed, if it has.
    pub cause: Option<Cause>,
}

impl Record {
    pub fn new(
        worker: &Rc<Worker>,
        protocol: &'static str,
        (client, port): (SocketAddr, u16),
        source: Option<Source>,
    ) -> Box<Self> {
        Box::new(Self {
            worker: worker.clone(),
            labels: StreamLabels { protocol, port, source, service: None },
            backend: None,
            client: SocketAddr::new(client.ip().to_canonical(), client.port()),
            proxied: None,
            server_name: None,
            started: Instant::now(),
            endpoints: Vec::new(),
            connect_time: None,
            received: 0,
            sent: 0,
            totals: None,
            cause: None,
        })
    }

    /// Takes the client from the connection's PROXY protocol header, if that is believed.
    pub fn note_proxied(&mut self, connection: &Connection) {
        let provenance = self.worker.with_table(|table| {
            table.settings.forwarding.provenance(connection, &Headers::default())
        });
        self.proxied = connection.proxied.as_ref().map(|proxied| proxied.source);
        let believed = self.proxied.filter(|_| provenance.trusts_connection);
        self.client = believed.unwrap_or(self.client);
    }

    /// Gives the session its backend. It counts as open from now on.
    pub fn lead_to(&mut self, backend: &Arc<Backend>) {
        self.labels.service = Some(backend.service.clone());
        self.backend = Some(backend.clone());
        if !self.worker.shared.disable_request_metrics {
            let streams = &mut self.worker.handle().series.lock().streams;
            self.totals = Some(streams.0.entry(self.labels.clone()).or_default().bytes.clone());
        }
    }

    pub fn backend(&self) -> Option<Arc<Backend>> {
        self.backend.clone()
    }

    pub fn try_endpoint(&mut self, endpoint: &Endpoint) {
        if self.endpoints.len() == ENDPOINTS_KEPT {
            self.endpoints.remove(0);
        }
        self.endpoints.push(endpoint.clone());
    }

    /// The backend has been reached, so earlier failures no longer count against the session.
    pub fn reached(&mut self) {
        self.cause = None;
        self.connect_time.get_or_insert_with(|| self.started.elapsed());
    }

    pub fn add_bytes(&mut self, received: u64, sent: u64) {
        self.received += received;
        self.sent += sent;
        if let Some(totals) = &self.totals {
            totals.received.fetch_add(received, Relaxed);
            totals.sent.fetch_add(sent, Relaxed);
        }
    }

    /// Marks the session as failed, for a cause that needs no further words.
    pub fn refuse(&mut self, cause: Cause) {
        self.fail(cause, &cause.meaning());
    }

    /// Marks the session as failed, and says why in the error log.
    pub fn fail(&mut self, cause: Cause, reason: &dyn Display) {
        self.cause = Some(cause);
        if Pace::ERRORS.allows((cause, &self.labels)) {
            let StreamLabels { protocol, port, source, service } = &self.labels;
            let reason = match service {
                Some(service) => format!("{protocol} port {port}, Service {service}: {reason}"),
                None => format!("{protocol} port {port}: {reason}"),
            };
            log_cause!(
                cause,
                source.as_ref(),
                &reason,
                service = service.as_ref().map(|service| &*service.name),
                client = %self.client.ip(),
            );
        }
    }

    fn end(&self) {
        let handle = self.worker.handle();
        if !self.worker.shared.disable_request_metrics {
            let streams = &mut handle.series.lock().streams;
            let series = streams.0.entry(self.labels.clone()).or_default();
            *series.ended.entry(self.cause).or_default() += 1;
        }
        let settings = self.worker.with_table(|table| table.settings.clone());
        let log = &settings.stream_log;
        if log.is_disabled || settings.log.is_disabled {
            return;
        }
        let was_empty = handle.log.lock().append(|line| {
            for part in &log.format {
                if self.write(part, line).is_none() && !log.leaves_gaps_empty {
                    line.push(b'-');
                }
            }
            line.push(b'\n');
        });
        if was_empty {
            self.worker.log_writer.unpark();
        }
    }

    /// Appends a part of the log line, or gives `None` if it has no value. No value needs escaping:
    /// the only text from the client is the server name, which rustls has checked to be a DNS name.
    fn write(&self, part: &StreamPart, line: &mut Vec<u8>) -> Option<()> {
        let StreamLabels { protocol, port, source, service } = &self.labels;
        let mut show = |value: &dyn Display| write!(line, "{value}").ok();
        match part {
            StreamPart::Text(text) => show(text),
            StreamPart::Unknown(_) => None,
            StreamPart::Ambient(fact) => ambient(fact, line).then_some(()),
            StreamPart::Client => show(&self.client.ip()),
            StreamPart::ClientPort => show(&self.client.port()),
            StreamPart::ProxiedSource => show(&self.proxied?.ip()),
            StreamPart::ProxiedSourcePort => show(&self.proxied?.port()),
            StreamPart::Port => show(port),
            StreamPart::Protocol => show(protocol),
            StreamPart::ServerName => show(self.server_name.as_ref()?),
            StreamPart::Status => show(&session_status(self.cause)),
            StreamPart::Cause => show(&self.cause?.label()),
            StreamPart::BytesSent => show(&self.sent),
            StreamPart::BytesReceived => show(&self.received),
            StreamPart::SessionTime => {
                seconds(line, self.started.elapsed());
                Some(())
            }
            StreamPart::Namespace => show(self.labels.namespace()?),
            StreamPart::SourceName => show(&source.as_ref()?.label()),
            StreamPart::Service => show(&service.as_ref()?.name),
            StreamPart::ServicePort => show(&self.backend.as_ref()?.port),
            StreamPart::Upstream => {
                let name = &self.backend.as_ref()?.name;
                show(&format_args!("{}-{name}", protocol.to_ascii_lowercase()))
            }
            StreamPart::UpstreamAddress => {
                let (first, others) = self.endpoints.split_first()?;
                show(first)?;
                others.iter().try_for_each(|endpoint| show(&format_args!(", {endpoint}")))
            }
            StreamPart::UpstreamConnectTime => self.connect_time.map(|time| seconds(line, time)),
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        // If this runs because of a panic, a second one that got out would abort the process.
        panics::contain(|| self.end());
    }
}
