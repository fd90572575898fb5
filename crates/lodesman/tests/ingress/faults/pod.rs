//! A backend that misbehaves as each request's first path segment tells it to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lodesman_testkit::{Backend, BackendBuilder, DEADLINE, Wire};

use super::crowd::content;

/// How often each POST has reached any pod, in part or whole.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<HashMap<String, usize>>>);

impl Ledger {
    pub fn pod(&self, builder: BackendBuilder) -> Backend {
        let ledger = self.clone();
        builder.script(move |mut wire| {
            let ledger = ledger.clone();
            async move { while ledger.answer(&mut wire).await == Some(true) {} }
        })
    }

    #[track_caller]
    pub fn assert_no_post_came_twice(&self) {
        let posts = self.0.lock().unwrap();
        let repeated: Vec<_> = posts.iter().filter(|(_, count)| **count > 1).collect();
        assert!(!posts.is_empty() && repeated.is_empty(), "of {}: {repeated:?}", posts.len());
    }

    /// Whether the connection stays open.
    async fn answer(&self, wire: &mut Wire) -> Option<bool> {
        let request = wire.request_head().await?;
        let (behaviour, body) = (request.target.split('/').nth(1)?, content(&request.target));
        if request.method == "POST" {
            *self.0.lock().unwrap().entry(request.target.clone()).or_default() += 1;
            if behaviour != "early" && wire.take(body.len()).await? != body {
                wire.try_send("HTTP/1.1 422 Changed\r\nContent-Length: 0\r\n\r\n").await.ok()?;
                return None;
            }
        }
        let (text, then) = script(behaviour, &body);
        wire.try_send(text).await.ok()?;
        match then {
            Then::Wait => drop(wire.until_closed().await),
            Then::Flood => drop(wire.flood(ENDLESS, DEADLINE).await),
            Then::Serve | Then::Close => {}
        }
        Some(matches!(then, Then::Serve))
    }
}

const ENDLESS: usize = 1 << 30;

enum Then {
    Serve,
    Close,
    Wait,
    Flood,
}

fn script(behaviour: &str, body: &str) -> (String, Then) {
    let (length, half) = (body.len(), &body[..body.len() / 2]);
    let sized = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n");
    let chunked = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n");
    let stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray";
    match behaviour {
        "fine" => (format!("{sized}{body}"), Then::Serve),
        "chunked" => (format!("{chunked}{body}\r\n0\r\n\r\n"), Then::Serve),
        "last" => (format!("{sized}{body}"), Then::Close),
        "early" => (format!("{sized}{body}"), Then::Wait),
        "overlong" => (format!("{sized}{body}{stray}"), Then::Serve),
        "overlong-chunks" => (format!("{chunked}{body}\r\n0\r\n\r\n{stray}"), Then::Serve),
        "silent" => (String::new(), Then::Close),
        "half-a-head" => (sized[..25].to_owned(), Then::Close),
        "garbage" => (format!("{body}\r\n\r\n"), Then::Serve),
        "short" => (format!("{sized}{half}"), Then::Close),
        "short-chunk" => (format!("{chunked}{half}"), Then::Close),
        "no-last-chunk" => (format!("{chunked}{body}\r\n"), Then::Close),
        "long-chunk" => (format!("{chunked}{body}more\r\n0\r\n\r\n"), Then::Serve),
        "unframed" => (format!("HTTP/1.1 200 OK\r\n\r\n{half}"), Then::Close),
        "hang" => (String::new(), Then::Wait),
        "hang-in-body" => (format!("{chunked}{half}"), Then::Wait),
        "endless" => (format!("HTTP/1.1 200 OK\r\nContent-Length: {ENDLESS}\r\n\r\n"), Then::Flood),
        _ => panic!("no such behaviour: {behaviour}"),
    }
}
