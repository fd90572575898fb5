//! A backend that answers as each request tells it to, and many hosts in front of it.

use http::Response;
use lodesman_testkit::{Backend, Ingress, LodesmanBuilder, Request, body};

use crate::lodesman;

pub type Annotations<'a> = &'a [(&'a str, &'a str)];

/// `x-status` is the status, `x-length` the body's length, and `reply-NAME` the header `NAME`.
pub fn obedient(name: &str) -> Backend {
    Backend::named(name).serve(async |request| {
        let number = |name| request.headers().get(name)?.to_str().ok()?.parse::<usize>().ok();
        let mut reply = Response::builder().status(number("x-status").unwrap_or(200) as u16);
        for (name, value) in request.headers() {
            if let Some(name) = name.as_str().strip_prefix("reply-") {
                reply = reply.header(name, value);
            }
        }
        reply.body(body::whole(body::pattern(number("x-length").unwrap_or(3)))).unwrap()
    })
}

/// Sends all of the host `NAME.test` to the Service `app`.
pub fn site(name: &str, annotations: Annotations) -> Ingress {
    let ingress = Ingress::new(name).host(&format!("{name}.test")).prefix("/", "app");
    annotations.iter().fold(ingress, |ingress, (name, value)| ingress.annotation(name, value))
}

pub fn sites(app: &Backend, sites: &[(&str, Annotations)]) -> LodesmanBuilder {
    let add = |builder: LodesmanBuilder, (name, annotations): &(&str, Annotations)| {
        builder.with(&site(name, annotations))
    };
    sites.iter().fold(lodesman().with(app), add)
}

pub fn to(name: &str) -> Request {
    Request::get("/").host(&format!("{name}.test"))
}
