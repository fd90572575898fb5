//! Tests clients' connections: protocols, size limits, tunnels, TCP and UDP ports, and the drain.

mod l4;
mod lifecycle;
mod limits;
mod protocols;
mod streaming;
mod websocket;
