//! Asks the proxy's replicas for their figures, which are their counts of requests for each
//! version.
//!
//! The answer also names the revision of each Ingress that the replica serves. That shows whether
//! it has applied a change yet.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use lodesman_objects::Kind;
use lodesman_route::figures::{Canary, Figures, PATH, Served, WATCH_PARAMETER};
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Document;

pub const REPLICA_TIMEOUT: Duration = Duration::from_secs(3);
const ANSWER_LIMIT: usize = 64 << 20;

/// What one replica answered.
#[derive(Clone, Debug)]
pub struct Reading {
    pub replica: String,
    /// The Helm release that the replica belongs to, whose replicas all serve the same Ingresses.
    /// It is `None` for a replica that the user named.
    pub installation: Option<String>,
    pub figures: Result<Figures, String>,
}

/// The path on a replica's healthz port that gives the figures. A run adds its Ingress and Service,
/// so that the replica knows that the run is alive.
pub fn figures_path(namespace: &str, run: Option<(&str, &str)>) -> String {
    let query = run.map(|(ingress, service)| format!("?{WATCH_PARAMETER}{ingress}/{service}"));
    format!("{PATH}{namespace}{}", query.unwrap_or_default())
}

/// Asks one replica directly. `address` is that of its healthz port, and `path` comes from
/// [`figures_path`].
pub async fn ask_replica(address: &str, path: &str) -> Reading {
    let asking = async {
        let socket = TokioIo::new(TcpStream::connect(address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let request = Request::get(path).header(header::HOST, address);
        let (head, body) =
            sender.send_request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(format!("it answered {}", head.status).into());
        }
        Limited::new(body, ANSWER_LIMIT).collect().await.map(|body| body.to_bytes())
    };
    let figures = match timeout(REPLICA_TIMEOUT, asking).await {
        Ok(Ok(body)) => read_figures(&body),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err(format!("it did not answer within {REPLICA_TIMEOUT:?}")),
    };
    Reading { replica: address.into(), installation: None, figures }
}

pub fn read_figures(body: &[u8]) -> Result<Figures, String> {
    serde_json::from_slice(body)
        .map_err(|error| format!("its answer is not a Lodesman replica's: {error}"))
}

/// The replicas that carry the Ingress's traffic, or might.
pub(crate) fn serving<'r>(readings: &'r [Reading], ingress: &str) -> Vec<&'r Reading> {
    // A cluster may have a second installation, for another class.
    let is_for_others = |installation: &Option<String>| {
        let own = readings.iter().filter(|each| each.installation == *installation);
        let mut answered = own.filter(|each| each.figures.is_ok()).peekable();
        installation.is_some()
            && answered.peek().is_some()
            && answered.all(|each| each.served(ingress).is_none())
    };
    readings.iter().filter(|each| !is_for_others(&each.installation)).collect()
}

/// Names each replica that is not known to serve a revision that `is_current`, and says why.
pub(crate) fn lagging(
    replicas: &[&Reading],
    ingress: &str,
    is_current: impl Fn(Option<&str>) -> bool,
) -> Option<String> {
    let faults = replicas.iter().filter_map(|reading| {
        let fault = match (&reading.figures, reading.served(ingress)) {
            (Err(cause), _) => format!("cannot be asked: {cause}"),
            (_, None) => format!("does not serve this {}", Document::identify(ingress).0),
            (_, Some(served)) if is_current(served.revision.as_deref()) => return None,
            _ => "has not applied the change".into(),
        };
        Some(format!("the replica {} {fault}", reading.replica))
    });
    faults.reduce(|all, next| format!("{all}; {next}"))
}

/// The Ingress's runs that no replica has heard from lately.
pub(crate) fn unwatched<'r>(readings: &'r [Reading], ingress: &str) -> Vec<&'r Canary> {
    let replicas = serving(readings, ingress).into_iter();
    let lists: Vec<_> =
        replicas.filter_map(|each| Some(&each.figures.as_ref().ok()?.unwatched)).collect();
    let first = lists.first().copied().into_iter().flatten();
    first
        .filter(|run| *run.ingress == *ingress && lists.iter().all(|list| list.contains(run)))
        .collect()
}

pub(crate) fn none_found(ingress: &str) -> String {
    let (kind, _) = Document::identify(ingress);
    let cause = if kind == Kind::Ingress { "class" } else { "parentRefs and status" };
    format!(
        "no replica that serves this {kind} was found; check its {cause}, or name them with --replica"
    )
}

impl Reading {
    pub(crate) fn served(&self, ingress: &str) -> Option<&Served> {
        self.figures.as_ref().ok()?.ingresses.iter().find(|each| *each.name == *ingress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `served` is the Ingress that the replica has in force, and its revision.
    fn reading(name: &str, installation: &str, served: Option<(&str, &str)>) -> Reading {
        let figures = served.ok_or_else(|| "refused".into()).map(|(name, revision)| Figures {
            ingresses: vec![Served { name: name.into(), revision: Some(revision.into()) }],
            ..Figures::default()
        });
        Reading { replica: name.into(), installation: Some(installation.into()), figures }
    }

    #[test]
    fn only_the_replicas_that_should_follow_and_do_not_are_named() {
        let readings = [
            reading("current", "ours", Some(("app", "2"))),
            reading("late", "ours", Some(("app", "1"))),
            reading("silent", "ours", None),
            reading("foreign", "theirs", Some(("other", "1"))),
        ];
        assert_eq!(
            lagging(&serving(&readings, "app"), "app", |it| it == Some("2")).unwrap(),
            "the replica late has not applied the change; the replica silent cannot be asked: refused"
        );
    }
}
