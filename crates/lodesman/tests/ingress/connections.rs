//! Tests clients' connections: protocols, size limits, tunnels, TCP and UDP ports, and the drain.

mod keep_alive;
mod l4;
mod lifecycle;
mod limits;
mod negotiation;
mod protocols;
mod spelling;
mod splicing;
mod streaming;
mod websocket;
mod workers;
