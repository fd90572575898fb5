//! Gives the same ConfigMap values to Lodesman and to a real nginx, where ingress-nginx would paste
//! them, and compares what is served and logged.

use std::fs;

use lodesman_testkit::{Backend, Port, Process, Request, Wire, eventually, nginx, tools};
use tempfile::TempDir;

use crate::in_front_of;

const FORMAT: &str = r#"{\"uri\": "$request_uri' '",' # a comment
    '\t"key": \'$http_api_key' 'x\', "status": $status, "odd": "\\ \. # ;"}"#;
const SKIPPED: [&str; 5] =
    ["/Health", r"~^/ping\.\d+$", "~*^/READY", r#""~^/a{2}$""#, r"'/quoted;'"];

#[tokio::test]
async fn log_formats_skipped_urls_and_limits_on_heads_agree_with_nginx() {
    let (app, folder, port) = (Backend::echo("app"), TempDir::new().unwrap(), Port::reserve());
    let http = format!(
        "log_format main '{FORMAT}';
        map $request_uri $is_logged {{ {} 0; default 1; }}
        ignore_invalid_headers off;
        client_header_buffer_size 20k;
        large_client_header_buffers 2 4k;
        server {{
            listen {};
            access_log access.log main if=$is_logged;
            location / {{ proxy_pass http://{}; }}
        }}",
        SKIPPED.join(" 0;"),
        port.address(),
        app.address(),
    );
    let mut command = tools::NGINX.command().unwrap();
    nginx::configure(&mut command, folder.path(), "emerg", &http).unwrap();
    let mut oracle = Process::spawn(&mut command);
    let proxy = in_front_of(&app)
        .setting("log-format-upstream", FORMAT)
        .setting("skip-access-log-urls", &SKIPPED.join(", "))
        .setting("ignore-invalid-headers", "false")
        .setting("client-header-buffer-size", "20k")
        .setting("large-client-header-buffers", "2 4k")
        .start()
        .await;
    oracle.listening_on(port.address()).await;

    let sized = |lengths: &[usize]| {
        let add = |request: Request, length: &usize| request.header("x-long", &"v".repeat(*length));
        lengths.iter().fold(Request::get("/health"), add)
    };
    let mut requests = vec![sized(&[19_000]), sized(&[21_000])];
    requests.extend([sized(&[19_000, 3900, 3900]), sized(&[19_000, 3900, 3900, 3900])]);
    let targets = "/HEALTH /health?a /ping.12 /pingx1 /PING.1 /ready/a /aa /aaa /quoted; /last";
    requests.extend(targets.split(' ').map(Request::get));
    let mut statuses = Vec::new();
    for request in requests {
        let request = request.header("api_key", "1").header("trace.id", "2");
        let theirs = Wire::connect(port.address()).await.exchange(&request).await;
        let ours = proxy.send(&request).await;
        let odd = [&ours, &theirs].map(|reply| reply.try_echo()?.headers.remove("trace.id"));
        assert_eq!((ours.status, &odd[0]), (theirs.status, &odd[1]));
        statuses.push(ours.status);
    }
    assert_eq!(statuses[..5], [200, 400, 200, 400, 200]);

    let log = || fs::read_to_string(folder.path().join("access.log")).unwrap();
    eventually("nginx's last line", async || log().contains("/last")).await;
    let ours = proxy.access_log(5).await;
    assert_eq!(ours, log().lines().collect::<Vec<_>>());
    assert!(!proxy.process.stderr().contains("WARN"), "{}", proxy.process.stderr());
}
