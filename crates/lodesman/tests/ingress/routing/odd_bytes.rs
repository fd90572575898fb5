//! Tests every byte in each part of a head against a real nginx, in both directions. What arrives
//! must be the same, apart from the [`DEPARTURES`]. `LODESMAN_SEED` chooses the random mixes.

mod case;
mod departures;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::{env, mem};

use bytes::Bytes;
use lodesman_testkit::{Backend, Port, Process, Wire, nginx, tools};
use rand::{prelude::*, rngs::StdRng};
use tempfile::TempDir;

use self::case::{Case, Part, Seen};
use self::departures::{DEPARTURES, whole_cases};
use crate::in_front_of;

/// Each `@` stands for the bytes under test.
const TEMPLATES: [(Part, &str); 17] = [
    (Part::Target, "/q@z"),
    (Part::Target, "/p?q@z"),
    (Part::RequestHeader, "@qz: v"),
    (Part::RequestHeader, "q@z: v"),
    (Part::RequestHeader, "qz@: v"),
    (Part::RequestHeader, "qz: @vw"),
    (Part::RequestHeader, "qz: v@w"),
    (Part::RequestHeader, "qz: vw@"),
    (Part::ResponseHeader, "@qz: v"),
    (Part::ResponseHeader, "q@z: v"),
    (Part::ResponseHeader, "qz@: v"),
    (Part::ResponseHeader, "qz: @vw"),
    (Part::ResponseHeader, "qz: v@w"),
    (Part::ResponseHeader, "qz: vw@"),
    (Part::Reason, "@qz"),
    (Part::Reason, "q@z"),
    (Part::Reason, "qz@"),
];

const ODD_BYTES: &[u8] = b"\0\x01\t\n\x0b\r \"#%:;<>?[\\]_`{|}\x7f\x80\x85\xa0\xc3\xa9\xd6\xff";
const MIXES_PER_TEMPLATE: usize = 40;

#[tokio::test]
async fn every_byte_in_a_head_fares_as_in_nginx_or_is_a_listed_departure() {
    let (behind_nginx, behind_us) = (Recorder::start(), Recorder::start());
    let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
    let http = format!(
        "server {{ listen {}; location / {{ proxy_http_version 1.1; proxy_pass http://{}; }} }}",
        port.address(),
        behind_nginx.backend.address()
    );
    let mut command = tools::NGINX.command().unwrap();
    nginx::configure(&mut command, folder.path(), "emerg", &http).unwrap();
    let mut oracle = Process::spawn(&mut command);
    let proxy = in_front_of(&behind_us.backend).start().await;
    oracle.listening_on(port.address()).await;

    let (mut differences, mut unseen) = (Vec::new(), Vec::from_iter(DEPARTURES.map(|it| it.0)));
    for case in cases() {
        let (theirs, ours) = tokio::join!(
            behind_nginx.play(port.address(), &case),
            behind_us.play(proxy.http_address(), &case)
        );
        let mut expected = theirs.clone();
        for (reason, amend) in DEPARTURES {
            let before = expected.clone();
            amend(&case, &mut expected);
            if expected != before {
                unseen.retain(|other| *other != reason);
            }
        }
        if ours != expected {
            differences.push(format!(
                "{case:?}\nnginx:    {theirs:?}\nexpected: {expected:?}\nours:     {ours:?}"
            ));
        }
    }
    let shown = differences[..differences.len().min(12)].join("\n\n");
    assert!(differences.is_empty(), "{} cases differ:\n{shown}", differences.len());
    assert!(unseen.is_empty(), "these departures no longer occur: {unseen:#?}");
}

fn cases() -> Vec<Case> {
    let seed = env::var("LODESMAN_SEED").map_or(0, |text| text.parse::<u64>().unwrap());
    let (mut random, mut cases) = (StdRng::seed_from_u64(seed), whole_cases());
    for (part, template) in TEMPLATES {
        let (start, end) = template.split_once('@').unwrap();
        let with = |bytes: &[u8]| Case {
            part,
            text: [start.as_bytes(), bytes, end.as_bytes()].concat().into(),
        };
        cases.extend((0..=u8::MAX).map(|byte| with(&[byte])));
        for _ in 0..MIXES_PER_TEMPLATE {
            let length = random.random_range(2..=4_usize);
            let mix: Vec<u8> =
                (0..length).map(|_| *ODD_BYTES.choose(&mut random).unwrap()).collect();
            cases.push(with(&mix));
        }
    }
    cases
}

/// A backend that keeps the head that reaches it, and answers with the bytes that it was given.
struct Recorder {
    backend: Backend,
    exchange: Arc<Mutex<Exchange>>,
}

#[derive(Default)]
struct Exchange {
    request: Bytes,
    response: Vec<u8>,
}

impl Recorder {
    fn start() -> Self {
        let exchange = Arc::new(Mutex::new(Exchange::default()));
        let shared = exchange.clone();
        let backend = Backend::named("app").script(move |mut wire| {
            let shared = shared.clone();
            async move {
                let Some(head) = wire.until(b"\r\n\r\n").await else { return };
                shared.lock().unwrap().request = head;
                let response = shared.lock().unwrap().response.clone();
                _ = wire.try_send(response).await;
            }
        });
        Self { backend, exchange }
    }

    /// Sends `case` through the proxy that stands in front of this backend.
    async fn play(&self, proxy: SocketAddr, case: &Case) -> Seen {
        self.exchange.lock().unwrap().response = case.response();
        let mut client = Wire::connect(proxy).await;
        client.send(case.request()).await;
        let response = client.until_closed().await;
        let request = mem::take(&mut self.exchange.lock().unwrap().request);
        Seen::read(&request, &response)
    }
}
