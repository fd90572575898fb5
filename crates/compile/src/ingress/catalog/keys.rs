//! The ConfigMap keys of ingress-nginx 1.15 that Lodesman does not honour.
//!
//! To honour one, declare it in `KEYS` and take it out of this table.

use std::time::Duration;

use super::{Entry, Reach, is_off, missing, without_meaning};
use crate::ingress::value::{count, duration, list};

pub static OTHER_KEYS: &[Entry] = &[
    without_meaning(
        "map-hash-bucket-size proxy-headers-hash-bucket-size proxy-headers-hash-max-size
         server-name-hash-bucket-size server-name-hash-max-size variables-hash-bucket-size
         variables-hash-max-size",
        "Tables grow as needed.",
    ),
    without_meaning(
        "enable-aio-write enable-multi-accept reuse-port ssl-buffer-size worker-cpu-affinity",
        "They tune how nginx reads, writes and accepts connections.",
    ),
    without_meaning(
        "max-worker-connections max-worker-open-files",
        "The process's limit on open files and the memory budget bound the connections.",
    ),
    without_meaning("enable-serial-reloads", "A change needs no reload."),
    without_meaning("lua-shared-dicts", "There is no Lua."),
    without_meaning("opentelemetry-config", "It names the file that sets up nginx's module."),
    without_meaning("debug-connections", "It needs a debug build of nginx."),
    without_meaning("disable-ipv6-dns", "A name's IPv6 addresses are used only if it has no IPv4."),
    without_meaning(
        "http2-max-field-size http2-max-header-size http2-max-requests",
        "nginx ignores them too. `large-client-header-buffers` and `keep-alive-requests` apply.",
    ),
    without_meaning(
        "app-root upstream-hash-by upstream-hash-by-subset upstream-hash-by-subset-size",
        "ingress-nginx acts only on the annotations of these names.",
    ),
    missing("bind-address", "Pass the flag `--bind-address` instead.").unless(is_every_address),
    missing("disable-ipv6", "Pass `--bind-address 0.0.0.0` instead.")
        .unless(is_off)
        .reaches(Reach::All),
    missing("enable-modsecurity", NO_FIREWALL).unless(is_off).reaches(Reach::ModSecurity),
    missing("enable-owasp-modsecurity-crs", NO_FIREWALL)
        .unless(is_off)
        .reaches(Reach::ModSecurity)
        .needs(&["enable-modsecurity"]),
    missing("modsecurity-snippet", NO_FIREWALL)
        .reaches(Reach::ModSecurity)
        .needs(&["enable-modsecurity"]),
    missing(
        "forwarded-host-header",
        "`X-Original-Forwarded-Host` always copies `X-Forwarded-Host`.",
    )
    .unless(|name| name.eq_ignore_ascii_case("X-Forwarded-Host"))
    .reaches(Reach::All),
    missing(
        "forwarded-for-proxy-protocol-header",
        "No header of this name is sent to backends. They get the client's address in `X-Real-IP`.",
    )
    .unless(|name| name.eq_ignore_ascii_case("X-Forwarded-For-Proxy-Protocol"))
    .reaches(Reach::All)
    .needs(&["use-forwarded-headers", "use-proxy-protocol"]),
    missing("default-type", "Put `default_type` in the snippet that answers.")
        .unless(|name| name == "text/html")
        .reaches(Reach::SnippetAnswers),
    missing("grpc-buffer-size-kb", "A gRPC response may always have 64 KiB of headers.")
        .unless(|size| count(size).is_ok_and(|size| size <= 64))
        .reaches(Reach::Grpc),
    missing("enable-ocsp", "No OCSP response is stapled.").unless(is_off).reaches(Reach::Https),
    missing("ssl-dh-param", "No DHE cipher is offered.").reaches(Reach::Https),
    missing("ssl-early-data", "A request waits for the end of the handshake.")
        .unless(is_off)
        .reaches(Reach::Https),
    missing(
        "proxy-protocol-header-timeout",
        "A PROXY header may take as long as a request's head.",
    )
    .unless(|time| lasts(time, 5)),
    missing("proxy-stream-next-upstream-timeout", "Only the number of tries is limited.")
        .unless(|time| lasts(time, 600) || lasts(time, 0)),
    missing("use-geoip2", NO_GEOIP).unless(is_off),
    missing("geoip2-autoreload-in-minutes", NO_GEOIP).unless(|minutes| minutes == "0"),
    missing("main-snippet", "There is no nginx process to set up."),
    missing("stream-snippet", "Use `--tcp-services-configmap` or `--udp-services-configmap`."),
    missing("nginx-status-ipv4-whitelist nginx-status-ipv6-whitelist", NO_STATUS_PAGE)
        .unless(|addresses| matches!(addresses, "127.0.0.1" | "::1"))
        .reaches(Reach::CatchAll),
    missing("access-log-path http-access-log-path stream-access-log-path", TO_STDOUT)
        .unless(|path| matches!(path, "/var/log/nginx/access.log" | "/dev/stdout")),
    missing("access-log-params", TO_STDOUT),
    missing("error-log-path", "Errors go to standard error.")
        .unless(|path| matches!(path, "/var/log/nginx/error.log" | "/dev/stderr")),
    missing("enable-syslog", NO_SYSLOG).unless(is_off),
    missing("syslog-host syslog-port", NO_SYSLOG).unless(|port| port == "514"),
    missing("enable-auth-access-log", "Requests to auth servers are not logged.").unless(is_off),
];

pub(super) const NO_GEOIP: &str = "There are no GeoIP databases, and no `$geoip2_*` variables.";
const NO_FIREWALL: &str = "There is no web application firewall.";
const NO_STATUS_PAGE: &str = "There is no `/nginx_status`. Use `/metrics`.";
const NO_SYSLOG: &str = "Logs go to standard output and standard error.";
const TO_STDOUT: &str = "The access log goes to standard output.";

pub(crate) fn other_key(name: &str) -> Option<&'static Entry> {
    OTHER_KEYS.iter().find(|entry| entry.names().any(|each| each == name))
}

fn is_every_address(addresses: &str) -> bool {
    list(addresses).all(|address| matches!(address, "0.0.0.0" | "::" | "[::]"))
}

fn lasts(time: &str, seconds: u64) -> bool {
    duration(time).is_ok_and(|time| time == Duration::from_secs(seconds))
}
