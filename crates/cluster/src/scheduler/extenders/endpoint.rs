//! The HTTP client for one extender, with its timeout and its TLS settings.

use std::time::Duration;

use http::{Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::ByteString;
use lodesman_objects::Pod;
use lodesman_route::tls::pem;
use lodesman_scheduler::extender::{Extender, Pem, Tls};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::wire;
use crate::client::chain;

/// Enough for an extender that sends back thousands of whole nodes.
const REPLY_LIMIT: usize = 256 << 20;
/// How often, at most, a call checks whether the certificate files have changed.
const RENEWAL_CHECK: Duration = Duration::from_secs(1);

pub(in crate::scheduler) struct Endpoint {
    pub extender: Extender,
    /// `None` if `urlPrefix` is not an http or https URL. Every call then fails.
    tls_client: Option<Mutex<TlsClient>>,
}

/// An HTTP client that is rebuilt when its certificate files change.
struct TlsClient {
    url: Uri,
    client: kube::Client,
    contents: Vec<Result<Vec<u8>, String>>,
    checked: Instant,
}

/// Why a call has no usable answer.
#[derive(Debug)]
pub(in crate::scheduler) struct CallError(String);

impl From<CallError> for String {
    fn from(CallError(cause): CallError) -> Self {
        cause
    }
}

impl Endpoint {
    pub(super) fn new(extender: &Extender) -> Result<Self, String> {
        // Fails only if a provider is installed already.
        drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
        let url = extender.url_prefix.parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let tls_client = url.map(|url| TlsClient::new(url, &extender.tls)).transpose()?;
        Ok(Self { extender: extender.clone(), tls_client: tls_client.map(Mutex::new) })
    }

    /// The outer error is a failed call. The inner one is the extender's own refusal to bind.
    pub async fn bind(&self, pod: &Pod, node: &str) -> Result<Result<(), String>, CallError> {
        self.call(&self.extender.bind_verb, wire::binding(pod, node), wire::bound).await
    }

    /// Makes one call, without retries. The timeout covers everything from connecting to the
    /// reply's last byte.
    pub(super) async fn call<T>(
        &self,
        verb: &Option<String>,
        body: Vec<u8>,
        read: impl FnOnce(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T, CallError> {
        let (verb, limit) = (verb.as_deref().unwrap_or_default(), self.extender.timeout);
        let fault =
            |what| CallError(format!("the extender {}/{verb} {what}", self.extender.url_prefix));
        let reply = timeout(limit, self.exchange(verb, body)).await;
        let reply = reply.map_err(|_| fault(format!("did not answer within {limit:?}")))?;
        read(&reply.map_err(fault)?)
            .map_err(|cause| fault(format!("sent a reply that is not understood: {cause}")))
    }

    async fn exchange(&self, verb: &str, body: Vec<u8>) -> Result<bytes::Bytes, String> {
        let tls_client = self.tls_client.as_ref().ok_or("has no http or https URL")?;
        let client = tls_client.lock().current(&self.extender.tls);
        let request = Request::post(format!("/{verb}"))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into())
            .map_err(|_| "has no valid URL")?;
        let reply = client.send(request).await.map_err(|error| match error {
            kube::Error::Service(cause) => format!("cannot be reached: {}", chain(&*cause)),
            error => format!("cannot be reached: {}", chain(&error)),
        })?;
        if reply.status() != StatusCode::OK {
            return Err(format!("answered {}", reply.status()));
        }
        let body = Limited::new(reply.into_body(), REPLY_LIMIT).collect().await;
        Ok(body.map_err(|cause| format!("sent no whole reply: {}", chain(&*cause)))?.to_bytes())
    }
}

impl TlsClient {
    fn new(url: Uri, tls: &Tls) -> Result<Self, String> {
        let (contents, checked) = (contents(tls), Instant::now());
        Ok(Self { client: client(url.clone(), tls)?, url, contents, checked })
    }

    /// The client for the current certificate files, or the last good one if they are broken.
    fn current(&mut self, tls: &Tls) -> kube::Client {
        if self.checked.elapsed() >= RENEWAL_CHECK {
            self.checked = Instant::now();
            if std::mem::replace(&mut self.contents, contents(tls)) != self.contents {
                match client(self.url.clone(), tls) {
                    Ok(client) => self.client = client,
                    Err(cause) => {
                        tracing::warn!("{} keeps its last good certificates: {cause}", self.url);
                    }
                }
            }
        }
        self.client.clone()
    }
}

fn contents(tls: &Tls) -> Vec<Result<Vec<u8>, String>> {
    let identity = tls.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
    identity.chain(&tls.authority).map(read).collect()
}

/// We use kube's client for its connection pool and its TLS. This one is given neither the
/// cluster's address nor its credentials.
fn client(url: Uri, tls: &Tls) -> Result<kube::Client, String> {
    let is_plain = url.scheme_str() == Some("http");
    let mut config = kube::Config::new(url);
    (config.default_retry, config.connect_timeout, config.write_timeout) = (false, None, None);
    if is_plain || tls.is_insecure {
        // The system's roots are not needed then, and an image may have none.
        config.root_cert = Some(Vec::new());
    }
    if !is_plain {
        config.accept_invalid_certs = tls.is_insecure;
        config.tls_server_name.clone_from(&tls.server_name);
        if let Some(authority) = &tls.authority {
            config.root_cert = Some(certificates(authority)?);
        }
        if let Some((certificate, key)) = &tls.identity {
            let names = (name(certificate, "certData"), name(key, "keyData"));
            let key = read(key)?;
            let pair = pem::certified_key((&names.0, &read(certificate)?), (&names.1, &key))?;
            let identity = json!({
                "client-certificate-data": ByteString(pem::write(&pair.cert).into()),
                "client-key-data": ByteString(pem::text(&key).into()),
            });
            config.auth_info = serde_json::from_value(identity).map_err(|it| it.to_string())?;
        }
    }
    kube::Client::try_from(config).map_err(|error| chain(&error))
}

fn certificates(source: &Pem) -> Result<Vec<Vec<u8>>, String> {
    let all = pem::authorities(&name(source, "caData"), &read(source)?)?;
    Ok(all.iter().map(|each| each.to_vec()).collect())
}

/// What an error calls the input: its path, or else the `field` that holds it.
fn name(source: &Pem, field: &str) -> String {
    match source {
        Pem::File(path) => path.display().to_string(),
        Pem::Data(_) => field.into(),
    }
}

fn read(pem: &Pem) -> Result<Vec<u8>, String> {
    match pem {
        Pem::File(path) => crate::certificate::read_file(path),
        Pem::Data(data) => Ok(data.clone()),
    }
}
