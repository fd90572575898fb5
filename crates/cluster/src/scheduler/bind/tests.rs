//! Answers that a real API server cannot be made to give on demand.

use std::{io, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{Object, convert};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, time::Instant};

use super::*;
use crate::{
    Cluster,
    scheduler::{Rate, writer::Mandate},
};

/// Long enough that a scheduler which asked at once would find the pod unbound.
const LATE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
struct Script {
    /// The status of the bind's answer. `None` closes the connection.
    answer: Option<u16>,
    /// Where the pod turns out to be, and from how long after the bind.
    lands: Option<(&'static str, Duration)>,
    failed_reads: usize,
    is_replaced: bool,
}

#[derive(Default)]
struct Server {
    script: Script,
    binds: Vec<(Instant, Value)>,
}

#[tokio::test]
async fn a_bind_in_doubt_is_sent_once_and_undone_only_when_it_can_no_longer_land() {
    let script = |answer, lands| Script { answer, lands, ..Script::default() };
    let failed = || Verdict::Failed(r#"running Bind plugin "DefaultBinder": scripted"#.into());
    let cases = [
        (script(None, Some(("ours", LATE))), Verdict::Bound),
        (Script { failed_reads: 2, ..script(Some(504), Some(("ours", LATE))) }, Verdict::Bound),
        (script(Some(500), None), failed()),
        (Script { is_replaced: true, ..script(None, Some(("ours", LATE))) }, Verdict::Dropped),
        (script(Some(409), Some(("other", Duration::ZERO))), Verdict::Taken),
        (script(Some(429), None), failed()),
        (script(Some(404), None), Verdict::Dropped),
    ];
    let check = async |(script, expected)| {
        let (verdict, binds) = try_bind(script, Mandate::unlimited()).await;
        assert_eq!(verdict, expected);
        let uids: Vec<_> = binds.iter().map(|(_, binding)| &binding["metadata"]["uid"]).collect();
        assert_eq!(uids, ["first"]);
    };
    futures_util::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn no_bind_is_sent_once_the_lease_has_run_out() {
    let over = Mandate::until(Instant::now() - Duration::from_millis(1), Duration::from_secs(60));
    let (verdict, binds) = try_bind(Script { answer: Some(201), ..Script::default() }, over).await;
    assert_eq!((verdict, binds), (Verdict::Dropped, Vec::new()));
}

async fn try_bind(script: Script, mandate: Mandate) -> (Verdict, Vec<(Instant, Value)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = Arc::new(Mutex::new(Server { script, ..Server::default() }));
    tokio::spawn(serve(listener, server.clone()));
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let mut config = kube::Config::new(url.parse().unwrap());
    config.default_retry = false;
    let cluster = Cluster { client: config.try_into().unwrap(), namespace: "".into(), server: url };
    let writer = Writer::new(&cluster, Rate { per_second: -1.0, burst: 0 }, mandate);

    let pod = json!({"metadata": {"name": "web", "uid": "first"}});
    let pod = convert(serde_json::from_value::<api::Pod>(pod).unwrap(), "default").object;
    let Some(Object::Pod(pod)) = pod else { unreachable!("a pod converts to a pod") };
    let verdict = bind(&writer, &pod, "ours").await;
    (verdict, std::mem::take(&mut server.lock().binds))
}

async fn serve(listener: TcpListener, server: Arc<Mutex<Server>>) {
    while let Ok((socket, _)) = listener.accept().await {
        let server = server.clone();
        let service = service_fn(move |request| answer(request, server.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    server: Arc<Mutex<Server>>,
) -> io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let Server { script, binds } = &mut *server.lock();
    let (status, body) = if head.method == Method::POST {
        binds.push((Instant::now(), serde_json::from_slice(&body).unwrap()));
        (script.answer.ok_or(io::ErrorKind::ConnectionAborted)?, json!({"message": "scripted"}))
    } else if script.failed_reads > 0 {
        script.failed_reads -= 1;
        (503, Value::Null)
    } else {
        let node = script.lands.filter(|(_, delay)| binds[0].0.elapsed() >= *delay).unzip().0;
        let uid = if script.is_replaced { "second" } else { "first" };
        (200, json!({"metadata": {"uid": uid}, "spec": {"nodeName": node}}))
    };
    Ok(Response::builder().status(status).body(body.to_string().into()).unwrap())
}
