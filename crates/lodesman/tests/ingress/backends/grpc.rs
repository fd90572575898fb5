//! Tests gRPC from end to end, with trailers and with streams in both directions.

use std::{future::pending, sync::Arc};

use http::Response;
use lodesman_testkit::{
    Backend, BackendBuilder, Ingress, Lodesman, Protocol, Service, body, eventually, grpc,
};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::{Notify, mpsc},
};

use crate::lodesman;

#[tokio::test]
async fn a_unary_call_keeps_its_message_and_trailers() {
    for (backend_protocol, backend) in [("GRPC", server()), ("GRPCS", server().tls())] {
        let app = backend.serve(grpc::echo);
        let proxy = start(&app, backend_protocol).await;
        // Longer than HTTP/2's initial window, so that flow control has to work.
        let message = grpc::message(&body::pattern(300_000));
        let call = grpc::call("/echo.Echo/Say").body(message.clone());
        let reply = proxy.tls_client(Protocol::Http2).await.send(&call).await;
        assert_eq!(reply.status, 200, "{backend_protocol}");
        assert_eq!(reply.header("content-type").as_deref(), Some("application/grpc"));
        assert!(reply.body == message, "{backend_protocol} changed the message");
        assert_eq!(reply.trailers["grpc-status"], "0");
        assert_eq!(reply.trailers["echoed-bytes"], message.len().to_string());
    }
}

#[tokio::test]
async fn each_message_of_a_bidirectional_stream_is_answered_before_the_next_is_sent() {
    let app = server().serve(grpc::echo);
    let proxy = start(&app, "GRPC").await;
    let (feed, messages) = body::streamed();
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let mut answers = client.stream(&grpc::call("/echo.Echo/Chat"), messages).await.into_body();
    for text in ["one", "two", "three"] {
        let message = grpc::message(text.as_bytes());
        feed.send(message.clone());
        assert_eq!(body::read(&mut answers, message.len()).await, message);
    }
    drop(feed);
    let (rest, trailers) = body::rest(answers).await.unwrap();
    assert_eq!(rest, "");
    assert_eq!(trailers["grpc-status"], "0");
}

#[tokio::test]
async fn an_error_in_a_trailers_only_reply_stays_one_frame() {
    let app = server().serve(|_| async {
        let reply = Response::builder().header("content-type", "application/grpc");
        reply.header("grpc-status", "12").body(body::whole("")).unwrap()
    });
    let proxy = start(&app, "GRPC").await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let reply = client.stream(&grpc::call("/no.Such/Call"), body::whole(grpc::message(b""))).await;
    assert_eq!(reply.headers()["grpc-status"], "12");
    // gRPC clients read the status from the headers only if those also end the stream.
    assert!(hyper::body::Body::is_end_stream(reply.body()));
}

#[tokio::test]
async fn a_cancelled_call_is_cancelled_at_the_backend() {
    let (opened, mut feeds) = mpsc::unbounded_channel();
    let app = server().serve(move |_| {
        let (feed, reply) = body::streamed();
        opened.send(feed).unwrap();
        async { Response::new(reply) }
    });
    let proxy = start(&app, "GRPC").await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let call =
        client.stream(&grpc::call("/echo.Echo/Watch"), body::whole(grpc::message(b""))).await;
    let feed = feeds.try_recv().expect("a call at the backend");
    assert!(!feed.is_abandoned());
    drop(call);
    eventually("the backend's stream ends", async || feed.is_abandoned()).await;
}

#[tokio::test]
async fn calls_share_one_backend_connection() {
    let app = server().serve(grpc::echo);
    let proxy = start(&app, "GRPC").await;
    let call = grpc::call("/echo.Echo/Say").body(grpc::message(b"hello"));
    for _ in 0..5 {
        let reply = proxy.tls_client(Protocol::Http2).await.send(&call).await;
        assert_eq!(reply.trailers["grpc-status"], "0");
    }
    assert_eq!(app.connections(), 1);
}

#[tokio::test]
async fn a_connection_that_goes_silent_costs_one_call() {
    let (app, forget) = (server().serve(grpc::echo), Arc::new(Notify::new()));
    let nat = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let service = Service::new("app").endpoint(nat.local_addr().unwrap());
    let (pod, forgotten) = (app.address(), Arc::clone(&forget));
    tokio::spawn(async move {
        while let Ok((mut outer, _)) = nat.accept().await {
            let (mut inner, forgotten) =
                (TcpStream::connect(pod).await.unwrap(), forgotten.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = forgotten.notified() => pending().await,
                    _ = copy_bidirectional(&mut outer, &mut inner) => {}
                }
            });
        }
    });
    let ingress = Ingress::to("app").annotation("backend-protocol", "GRPC");
    let ingress = ingress.annotation("proxy-read-timeout", "2");
    let proxy = lodesman().with(&service).with(&ingress).start().await;
    let call = grpc::call("/echo.Echo/Say").body(grpc::message(b"hello"));
    let mut client = proxy.tls_client(Protocol::Http2).await;
    assert_eq!(client.send(&call).await.status, 200);
    forget.notify_waiters();
    for status in [504, 200, 200] {
        assert_eq!(client.send(&call).await.status, status);
    }
    assert_eq!(app.connections(), 2);
}

fn server() -> BackendBuilder {
    Backend::named("app").protocol(Protocol::Http2)
}

async fn start(backend: &Backend, protocol: &str) -> Lodesman {
    let ingress = Ingress::to("app").annotation("backend-protocol", protocol);
    lodesman().with(backend).with(&ingress).start().await
}
