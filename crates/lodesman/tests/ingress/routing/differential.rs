//! Tests random snippets and requests against a real nginx, configured as ingress-nginx would
//! configure it. `LODESMAN_SITES` sets the number of hosts, and `LODESMAN_FIRST_SITE` the first
//! seed.

mod site;

use std::{collections::BTreeMap, env, fs};

use lodesman_testkit::{Backend, Port, Process, Reply, Wire, nginx, tools};
use tempfile::TempDir;

use self::site::{SERVICES, Site};
use crate::lodesman;

const REQUESTS_PER_SITE: usize = 24;

/// What has to be equal.
#[derive(Debug, PartialEq)]
struct Seen {
    status: u16,
    /// Who got which target, and which variables.
    backend: Option<(String, String, Option<String>)>,
    location: Option<Vec<u8>>,
    text: Option<String>,
    added: Option<String>,
}

#[tokio::test]
async fn rewrites_locations_variables_and_paths_agree_with_nginx() {
    let number = |name, usual| env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let first = number("LODESMAN_FIRST_SITE", 0);
    let mut sites: Vec<_> = (first..first + number("LODESMAN_SITES", 72)).map(Site::new).collect();
    let backends = SERVICES.map(Backend::echo);

    let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
    let servers: String = sites.iter().map(|site| site.server(&port, &backends)).collect();
    let upstreams = backends.iter().map(|backend| {
        format!("upstream {} {{ server {}; keepalive 2; }}\n", backend.name(), backend.address())
    });
    let http = format!(
        "uninitialized_variable_warn off; port_in_redirect off; root empty;
        server_names_hash_max_size 65536; proxy_http_version 1.1; {}{servers}",
        upstreams.collect::<String>()
    );
    fs::create_dir(folder.path().join("empty")).unwrap();
    let mut command = tools::NGINX.command().unwrap();
    nginx::configure(&mut command, folder.path(), "emerg", &http).unwrap();
    let mut oracle = Process::spawn(&mut command);

    let mut builder = lodesman().setting("allow-snippet-annotations", "true");
    builder = backends.iter().fold(builder, |builder, backend| builder.with(backend));
    for ingress in sites.iter().flat_map(Site::ingresses) {
        builder = builder.with(&ingress);
    }
    let proxy = builder.start().await;
    oracle.listening_on(port.address()).await;

    let (mut differences, mut statuses, mut refused) = (Vec::new(), BTreeMap::new(), 0);
    for site in &mut sites {
        for _ in 0..REQUESTS_PER_SITE {
            let (request, is_normal) = site.request();
            let theirs = seen(&Wire::connect(port.address()).await.exchange(&request).await);
            let ours = seen(&proxy.send(&request).await);
            *statuses.entry(theirs.status).or_insert(0) += 1;
            // A departure: the raw path may lead past a guard that the normalised one meets.
            if ours != theirs && ours.status == 400 && !is_normal && site.has_guards() {
                refused += 1;
            } else if ours != theirs {
                let server = site.server(&port, &backends);
                differences
                    .push(format!("{server}{request:?}\nnginx: {theirs:?}\nours:  {ours:?}"));
                break;
            }
        }
    }
    println!("statuses: {statuses:?}; refused for their two readings: {refused}");
    let shown = differences[..differences.len().min(4)].join("\n\n");
    assert!(differences.is_empty(), "{} hosts differ:\n{shown}", differences.len());
    for status in [200, 301, 302, 400, 403, 404, 500] {
        assert!(statuses.contains_key(&status), "no request got {status}: {statuses:?}");
    }
    assert!(refused * 10 < sites.len() * REQUESTS_PER_SITE, "{refused} were not compared");
}

fn seen(reply: &Reply) -> Seen {
    let backend = reply.try_echo().map(|echo| {
        let variables = echo.header("x-seen").map(String::from);
        (echo.service, echo.target, variables)
    });
    Seen {
        status: reply.status,
        backend,
        location: reply.headers.get("location").map(|location| decoded(location.as_bytes())),
        text: Some(reply.text()).filter(|text| text.starts_with("text")),
        added: reply.header("x-added"),
    }
}

/// nginx writes a decoded capture into `Location` as it is, where we escape it.
fn decoded(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((&first, rest)) = text.split_first() {
        let digits = rest.get(..2).filter(|_| first == b'%');
        let byte = digits.and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 16).ok());
        bytes.push(byte.unwrap_or(first));
        text = if byte.is_some() { &rest[2..] } else { rest };
    }
    bytes
}
