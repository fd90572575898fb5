//! nginx at its best: maps instead of ingress-nginx's Lua, and no metrics.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lodesman_testkit::{HOST, tools};

use crate::bench::proxy::contender::{Recipe, Site};
use crate::bench::proxy::work::{NEW_PERCENT, REQUESTS_PER_CONNECTION, RULE_COOKIE, RULE_HEADER};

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
        let Site { http, old, new, .. } = site;
        let (header, header_value) = (RULE_HEADER.0.replace('-', "_"), RULE_HEADER.1);
        let (cookie, cookie_value) = RULE_COOKIE;
        let pool = format!("keepalive 320; keepalive_requests {REQUESTS_PER_CONNECTION};");
        let servers = format!(
            r#"
            upstream old {{ server {old}; {pool} }}
            upstream new {{ server {new}; {pool} }}
            map $http_x_request_id $id {{ "" $request_id; default $http_x_request_id; }}
            split_clients $id $by_weight {{ {NEW_PERCENT}% new; * old; }}
            map $http_{header} $by_header {{ {header_value} new; default $by_weight; }}
            map $cookie_{cookie} $version {{ {cookie_value} new; default $by_header; }}
            server {{
                listen {http};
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

/// Makes `command` run `servers` with every file inside `folder`. Without a master, the worker is
/// the one process to measure and to stop.
pub fn configure(command: &mut Command, folder: &Path, servers: &str) -> anyhow::Result<()> {
    let configuration = format!(
        "
        daemon off;
        master_process off;
        # Only a master changes user, but the default group is looked up, and Debian lacks it.
        user root;
        pid nginx.pid;
        error_log stderr warn;
        events {{ worker_connections 1024; multi_accept on; }}
        http {{
            access_log off;
            server_tokens off;
            keepalive_requests {REQUESTS_PER_CONNECTION};
            client_body_temp_path spool;
            proxy_temp_path spool;
            fastcgi_temp_path spool;
            scgi_temp_path spool;
            uwsgi_temp_path spool;
            {servers}
        }}"
    );
    let file = folder.join("nginx.conf");
    fs::write(&file, configuration)?;
    command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file);
    Ok(())
}
