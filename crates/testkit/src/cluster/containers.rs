//! The servers that the stand-in [`Kubelet`](super::Kubelet) runs in place of a pod's containers.

use std::net::Ipv4Addr;

use http::{HeaderValue, Response};
use serde_json::Value;

use crate::{Backend, Protocol, body, grpc};

/// The header in which a gRPC port, and a failing image, name their pod.
pub const POD_HEADER: &str = "pod";

pub(super) fn serve(pod: &str, ip: Ipv4Addr, container: &Value) -> Vec<Backend> {
    let image = container["image"].as_str().unwrap_or_default();
    let (repository, tag) = image.rsplit_once(':').unwrap_or((image, ""));
    if repository.ends_with("hashicorp/http-echo") {
        return vec![http_echo(pod, ip, container)];
    }
    let name = HeaderValue::from_str(pod).unwrap();
    let serve_port = |port: &Value| {
        let number = serde_json::from_value(port["containerPort"].clone()).unwrap();
        let is_grpc = port["name"] == "grpc";
        let protocol = if is_grpc { Protocol::Http2 } else { Protocol::Http1 };
        let server = Backend::named(pod).on(ip).port(number).protocol(protocol);
        let name = name.clone();
        if tag.contains("fails") {
            server.serve(move |_| {
                let reply = Response::builder().status(500).header(POD_HEADER, &name);
                std::future::ready(reply.body(body::whole("")).unwrap())
            })
        } else if is_grpc {
            server.serve(move |request| {
                let name = name.clone();
                async move {
                    let mut reply = grpc::echo(request).await;
                    reply.headers_mut().insert(POD_HEADER, name);
                    reply
                }
            })
        } else {
            server.echo()
        }
    };
    container["ports"].as_array().into_iter().flatten().map(serve_port).collect()
}

fn http_echo(pod: &str, ip: Ipv4Addr, container: &Value) -> Backend {
    let arguments = container["args"].as_array().into_iter().flatten();
    let arguments: Vec<_> = arguments.filter_map(Value::as_str).collect();
    // Go accepts `-name=value` and `-name value`, with one dash or two.
    let flag = |name: &str| {
        arguments.iter().enumerate().find_map(|(index, argument)| {
            match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => arguments.get(index + 1).copied(),
                rest => rest.strip_prefix('='),
            }
        })
    };
    let port = flag("listen").unwrap_or(":5678").rsplit(':').next().unwrap().parse().unwrap();
    let status: u16 = flag("status-code").unwrap_or("200").parse().unwrap();
    let text = format!("{}\n", flag("text").unwrap_or("hello-world"));
    Backend::named(pod).on(ip).port(port).serve(move |_| {
        let reply = Response::builder().status(status).body(body::whole(text.clone()));
        std::future::ready(reply.unwrap())
    })
}
