//! The command's flags and its port, with an API server that cannot be reached.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use lodesman_testkit::cluster::run;
use lodesman_testkit::{Certificate, Client, Port, Process, Protocol, Request, eventually};
use tempfile::TempDir;

use crate::support::{BINARY, assert_mentions};

#[tokio::test]
async fn flags_that_cannot_work_are_refused_and_the_version_is_told() {
    let (home, server) = (TempDir::new().unwrap(), Port::reserve());
    for (flag, complaint) in [
        ("--leader-elect-lease-duration=10s", "must exceed the renew deadline"),
        ("--leader-elect-retry-period=9s", "must exceed 1.2 retry periods"),
        ("--leader-elect-resource-lock=endpoints", "leases"),
        ("--tls-cert-file=alone.pem", "--tls-private-key-file"),
        ("--write-config-to=out.yaml", "lodesman profiles -o yaml"),
        ("--kubeconfig=missing.conf", "missing.conf"),
    ] {
        assert_mentions(&run(scheduler(&home, &server).arg(flag)).await.failure(), complaint);
    }
    let version = run(scheduler(&home, &server).arg("--version")).await.success();
    assert_eq!(version, format!("lodesman {}\n", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn without_its_cluster_it_is_alive_but_not_ready() {
    for election in ["--leader-elect", "--leader-elect=false"] {
        let (home, server, port) = (TempDir::new().unwrap(), Port::reserve(), Port::reserve());
        let certificate = Certificate::covering(&["localhost"]);
        fs::write(home.path().join("tls.crt"), certificate.pem()).unwrap();
        fs::write(home.path().join("tls.key"), certificate.key_pem()).unwrap();
        let mut command = scheduler(&home, &server);
        command.args([election, "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"]);
        command.args(["--profiling=false", &format!("--secure-port={}", port.number())]);
        let mut process = Process::spawn(&mut command);
        process.listening_on(port.address()).await;
        let complains = async || process.stderr().contains("cannot be reached");
        eventually("the log names the cause", complains).await;
        assert_mentions(&process.stderr(), "--profiling is not supported");

        // More silent clients than it keeps connections for.
        let _idle = [(); 300].map(|()| TcpStream::connect(port.address()).unwrap());
        let mut client = Client::tls(port.address(), "localhost", Protocol::Http1).await.unwrap();
        assert_eq!(client.certificate(), certificate.der());
        for (path, status) in [("/livez", 200), ("/readyz", 503), ("/metrics", 200), ("/", 404)] {
            assert_eq!(client.send(&Request::get(path)).await.status, status, "{path}");
        }
        process.terminate();
        assert_eq!(process.exited().await.code(), Some(0));
    }
}

fn scheduler(home: &TempDir, server: &Port) -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", home.path()).current_dir(home.path());
    command.args(["scheduler", "--bind-address=127.0.0.1"]);
    command.arg(format!("--master=http://{}", server.address()));
    command
}
