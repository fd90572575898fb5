//! Tests how a request reaches a pod: endpoints, balancing, pooling, retries and timeouts.

pub mod balancing;
mod buffering;
mod dns;
mod endpoints;
mod fastcgi;
mod grpc;
mod large_heads;
mod next_upstream;
mod pooling;
mod retries;
mod setting_aside;
mod signed_in;
mod timeouts;
