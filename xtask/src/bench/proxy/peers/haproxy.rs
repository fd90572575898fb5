//! HAProxy on one thread, sharing backend connections between all clients.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use lodesman_testkit::{HOST, tools};

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{NEW_PERCENT, OLD_PERCENT, RULE_COOKIE, RULE_HEADER};

pub struct Haproxy;

impl Recipe for Haproxy {
    fn name(&self) -> &'static str {
        "HAProxy"
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        tools::HAPROXY.path()
    }

    fn version_argument(&self) -> &'static str {
        "-v"
    }

    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()> {
        let Site { setup, http, https, old, new, .. } = site;
        let plain = frontend("http", *http, "");
        let tls = format!("ssl crt {} curves X25519 alpn h2,http/1.1", site.pem.display());
        let secure = frontend("https", *https, &tls);
        let splice = if setup.has_large_replies { "option splice-response" } else { "" };
        let configuration = format!(
            "
            global
                nbthread 1
                maxconn 10100
                # It asks for two descriptors a connection, which idle ones do not need.
                no strict-limits
            defaults
                mode http
                http-reuse always
                timeout connect 5s
                timeout client 60s
                timeout server 60s
                {splice}
            {plain}
            {secure}
            backend new
                server new {new}
            backend split
                balance roundrobin
                server old {old} weight {OLD_PERCENT}
                server new {new} weight {NEW_PERCENT}\n"
        );
        let file = site.folder.join("haproxy.cfg");
        fs::write(&file, configuration)?;
        command.args(["-db", "-f"]).arg(file);
        Ok(())
    }
}

fn frontend(scheme: &str, address: SocketAddr, tls: &str) -> String {
    let ((header, header_value), (cookie, cookie_value)) = (RULE_HEADER, RULE_COOKIE);
    let port = address.port();
    format!(
        "frontend {scheme}
            bind {address} {tls}
            http-request deny deny_status 404 unless {{ req.hdr(host) -i {HOST} }}
            http-request set-header X-Request-ID %[uuid] unless {{ req.hdr(x-request-id) -m found }}
            http-request set-header X-Real-IP %[src]
            http-request set-header X-Forwarded-For %[src]
            http-request set-header X-Forwarded-Host %[req.hdr(host)]
            http-request set-header X-Forwarded-Port {port}
            http-request set-header X-Forwarded-Proto {scheme}
            http-request set-header X-Forwarded-Scheme {scheme}
            http-request set-header X-Scheme {scheme}
            use_backend new if {{ req.cook({cookie}) -m str {cookie_value} }}
            use_backend new if {{ req.hdr({header}) -m str {header_value} }}
            default_backend split"
    )
}
