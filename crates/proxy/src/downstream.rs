//! Speaks to clients. It takes a connection through the PROXY header and the TLS handshake, chooses
//! HTTP/1 or HTTP/2, and passes each request to `pipeline`.

mod date;
mod handshake;
mod http1;
mod http2;
mod idle;

use std::rc::Rc;

use lodesman_route::{Connection, ListenerProtocol};
use tokio::net::TcpStream;

use self::handshake::{Established, open};
pub(crate) use self::idle::tend_idle;
use crate::{
    client::Client, handover::Accepted, idle::IdleConnection, l4::tcp, transport::Transport,
    worker::Worker,
};

/// Serves one connection of an HTTP or HTTPS listener until it closes.
pub(crate) async fn serve(worker: Rc<Worker>, socket: TcpStream, accepted: Accepted) {
    let Accepted { peer, listener, port, permit } = accepted;
    let mut connection = Connection::new(peer, port, listener.protocol == ListenerProtocol::Https);
    connection.listener = listener;
    let settings = worker.with_table(|table| {
        (table.adopt(&mut connection)).then(|| {
            let (settings, uses_http2) = (&table.settings, table.allows_http2(&connection));
            (table.expects_proxy_header(&connection), uses_http2, settings.client_header_timeout)
        })
    });
    let Some((has_proxy_header, uses_http2, head_timeout)) = settings else { return };
    let transport = match connection.is_secure || has_proxy_header {
        false => Transport::Plain(socket),
        true => {
            let opening = Box::pin(open(&worker, socket, &mut connection, has_proxy_header));
            match worker.timeout_or_drain(head_timeout, opening).await {
                Some(Ok(Established::Http(transport))) => transport,
                Some(Ok(Established::PassedThrough(record, socket, hello))) => {
                    return Box::pin(tcp::pass_through(record, socket, hello.into())).await;
                }
                Some(Ok(Established::Relayed(stream))) => {
                    return Box::pin(stream.pass()).await;
                }
                _ => return,
            }
        }
    };
    let client = Client::new(worker, IdleConnection::new(transport, connection, permit));
    if !client.wait_for_bytes(head_timeout).await {
        return;
    }
    let is_http2 = client.socket.borrow().starts_http2(uses_http2);
    match is_http2 {
        true => {
            Box::pin(http2::serve(&client)).await;
            Box::pin(client.wait_for_close()).await;
        }
        false => http1::serve(client, false).await,
    }
}
