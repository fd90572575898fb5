//! nginx at its best: maps instead of ingress-nginx's Lua, and no metrics.

use std::path::{Path, PathBuf};
use std::process::Command;

use lodesman_testkit::{HOST, nginx, tools};

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{NEW_PERCENT, REQUESTS_PER_CONNECTION, RULE_COOKIE, RULE_HEADER};

/// ingress-nginx's default, with nginx's own variables for those that its Lua sets.
const LOG_FORMAT: &str = "$remote_addr - $remote_user [$time_local] \"$request\" $status \
    $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $request_length $request_time \
    [$proxy_host] [] $upstream_addr $upstream_response_length $upstream_response_time \
    $upstream_status $id";

pub struct Nginx;

impl Recipe for Nginx {
    fn name(&self) -> &'static str {
        "nginx"
    }

    fn program(&self) -> anyhow::Result<PathBuf> {
        tools::NGINX.path()
    }

    fn version_argument(&self) -> &'static str {
        "-v"
    }

    fn configure(&self, command: &mut Command, site: &Site<'_>) -> anyhow::Result<()> {
        let Site { setup, http, https, old, new, .. } = site;
        let pem = site.pem.display();
        let (header, header_value) = (RULE_HEADER.0.replace('-', "_"), RULE_HEADER.1);
        let (cookie, cookie_value) = RULE_COOKIE;
        let pool = format!("keepalive 320; keepalive_requests {REQUESTS_PER_CONNECTION};");
        let log = if setup.logs { "/dev/stdout ingress buffer=64k flush=1s" } else { "off" };
        let buffers = match setup.has_large_replies {
            true => "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;",
            false => "",
        };
        let servers = format!(
            r#"
            upstream old {{ server {old}; {pool} }}
            upstream new {{ server {new}; {pool} }}
            map $http_x_request_id $id {{ "" $request_id; default $http_x_request_id; }}
            split_clients $id $by_weight {{ {NEW_PERCENT}% new; * old; }}
            map $http_{header} $by_header {{ {header_value} new; default $by_weight; }}
            map $cookie_{cookie} $version {{ {cookie_value} new; default $by_header; }}
            log_format ingress '{LOG_FORMAT}';
            server {{
                listen {http};
                listen {https} ssl;
                http2 on;
                ssl_certificate {pem};
                ssl_certificate_key {pem};
                ssl_ecdh_curve X25519;
                ssl_session_cache shared:sessions:10m;
                ssl_session_tickets off;
                access_log {log};
                {buffers}
                server_name {HOST};
                location / {{
                    proxy_pass http://$version;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_set_header Host $http_host;
                    proxy_set_header X-Request-ID $id;
                    proxy_set_header X-Real-IP $remote_addr;
                    proxy_set_header X-Forwarded-For $remote_addr;
                    proxy_set_header X-Forwarded-Host $http_host;
                    proxy_set_header X-Forwarded-Port $server_port;
                    proxy_set_header X-Forwarded-Proto $scheme;
                    proxy_set_header X-Forwarded-Scheme $scheme;
                    proxy_set_header X-Scheme $scheme;
                }}
            }}"#
        );
        configure(command, site.folder, &servers)
    }
}

/// Makes `command` run `servers`, with every file inside `folder`.
pub fn configure(command: &mut Command, folder: &Path, servers: &str) -> anyhow::Result<()> {
    let http = format!("keepalive_requests {REQUESTS_PER_CONNECTION};\n{servers}");
    nginx::configure(command, folder, "warn", &http)
}
