//! Tests that the proxy opens and closes ports as route tables add and remove listeners.
//!
//! They edit the table instead of running the binary, so they know when a change has taken effect.

use std::{
    net::{Ipv4Addr, TcpListener, TcpStream},
    num::NonZeroUsize,
    sync::Arc,
};

use lodesman_route::{AddressGuard, Listener, RouteTable};
use lodesman_testkit::{Port, Request, Wire, eventually};

use crate::{Config, Proxy};

#[tokio::test]
async fn an_http_listener_opens_and_closes_with_the_table() {
    // A lone worker accepts for itself, and several have a thread that accepts for them.
    for workers in [1, 2] {
        let (proxy, port) = (start(workers), Port::reserve());
        let mut before_any_table = Wire::connect(proxy.addresses().http).await;
        proxy.serve(table_with(None));
        assert!(is_served(&mut before_any_table).await);
        assert!(!is_open(&port));

        proxy.serve(table_with(Some(&port)));
        let mut accepted = Wire::connect(port.address()).await;
        assert!(is_served(&mut accepted).await);

        proxy.serve(table_with(None));
        eventually("the removed port closes", async || !is_open(&port)).await;
        assert!(is_served(&mut accepted).await, "a connection outlives its listener");
        assert!(is_served(&mut Wire::connect(proxy.addresses().http).await).await);
    }
}

#[tokio::test]
async fn an_http_listener_whose_port_is_in_use_opens_once_it_is_free() {
    let (proxy, port) = (start(1), Port::reserve());
    let other_program = TcpListener::bind(port.address()).unwrap();
    proxy.serve(table_with(Some(&port)));
    assert!(is_served(&mut Wire::connect(proxy.addresses().http).await).await);
    drop(other_program);
    eventually("the port is bound", async || is_open(&port)).await;
    assert!(is_served(&mut Wire::connect(port.address()).await).await);
}

fn start(workers: usize) -> Proxy {
    let (bind_address, workers) = (Some(Ipv4Addr::LOCALHOST.into()), NonZeroUsize::new(workers));
    Proxy::start(Config { bind_address, workers, ..Config::default() }).unwrap()
}

/// A table without routes. It has the two listeners of the flags, and perhaps a third for HTTP.
fn table_with(further: Option<&Port>) -> Arc<RouteTable> {
    let mut listeners = vec![Listener::http(0), Listener::https(0)];
    listeners.extend(further.map(|port| Listener::http(port.number())));
    let mut table = RouteTable::empty(AddressGuard::default());
    table.set_listeners(listeners);
    Arc::new(table)
}

fn is_open(port: &Port) -> bool {
    TcpStream::connect(port.address()).is_ok()
}

async fn is_served(wire: &mut Wire) -> bool {
    wire.exchange(&Request::get("/")).await.outcome() == "404"
}
