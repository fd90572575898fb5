//! The demo's application, which answers with its version, and a client that counts the answers.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::ensure;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Empty, Full};
use hyper::{client, server, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

/// Serves until the runtime ends, and returns the port.
pub async fn start(version: &'static str) -> anyhow::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let port = listener.local_addr()?.port();
    let answer = service_fn(move |_| async move {
        Ok::<_, Infallible>(Response::new(Full::<Bytes>::from(format!("{version}\n"))))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let connections = server::conn::http1::Builder::new();
            tokio::spawn(connections.serve_connection(TokioIo::new(stream), answer));
        }
    });
    Ok(port)
}

/// Sends `requests` requests on one connection, and counts them by the version that answered.
pub async fn survey(
    proxy: SocketAddr,
    cookie: Option<&str>,
    requests: usize,
) -> anyhow::Result<HashMap<String, usize>> {
    let stream = TokioIo::new(TcpStream::connect(proxy).await?);
    let (mut sender, connection) = client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let mut answers = HashMap::new();
    for _ in 0..requests {
        let mut request = Request::get("/").header(header::HOST, proxy.to_string());
        if let Some(cookie) = cookie {
            request = request.header(header::COOKIE, cookie);
        }
        sender.ready().await?;
        let response = sender.send_request(request.body(Empty::<Bytes>::new())?).await?;
        ensure!(response.status().is_success(), "the proxy answered {}", response.status());
        let body = response.into_body().collect().await?.to_bytes();
        *answers.entry(String::from_utf8_lossy(&body).trim().to_owned()).or_default() += 1;
    }
    Ok(answers)
}
