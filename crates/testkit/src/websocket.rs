//! Both ends of a WebSocket.

use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{WebSocketStream, accept_async, client_async};

use crate::wire::{Stream, dial};
use crate::{HOST, Protocol, tls, within_deadline};

/// A WebSocket client of [`HOST`].
pub struct WebSocket(WebSocketStream<Box<dyn Stream>>);

impl WebSocket {
    pub async fn plain(address: SocketAddr, path: &str) -> Self {
        Self::open(Box::new(dial(address).await.expect("a connection")), path).await
    }

    pub async fn tls(address: SocketAddr, path: &str) -> Self {
        let handshake = tls::connect(address, HOST, Protocol::Http1, rustls::ALL_VERSIONS);
        let stream = within_deadline("a TLS handshake", handshake).await.expect("a TLS connection");
        Self::open(Box::new(stream), path).await
    }

    /// Sends `payload` and fails the test unless the same comes back.
    pub async fn assert_echoes(&mut self, payload: impl Into<Bytes>) {
        let payload = payload.into();
        let sending = self.0.send(Message::Binary(payload.clone()));
        within_deadline("a message to leave", sending).await.expect("an open WebSocket");
        let echoed = self.receive().await.expect("an open WebSocket");
        assert!(echoed == payload, "{} bytes came back changed", payload.len());
    }

    /// The next message, or `None` once the connection has ended.
    pub async fn receive(&mut self) -> Option<Bytes> {
        let message = within_deadline("a message", self.0.next()).await?.ok()?;
        (!message.is_close()).then(|| message.into_data())
    }

    async fn open(stream: Box<dyn Stream>, path: &str) -> Self {
        let handshake = client_async(format!("ws://{HOST}{path}"), stream);
        Self(within_deadline("an upgrade", handshake).await.expect("an upgrade").0)
    }
}

/// Sends every message back until the client leaves.
pub(crate) async fn echo(stream: Box<dyn Stream>) {
    let Ok(mut socket) = accept_async(stream).await else { return };
    while let Some(Ok(message)) = socket.next().await {
        if (message.is_binary() || message.is_text()) && socket.send(message).await.is_err() {
            return;
        }
    }
}
