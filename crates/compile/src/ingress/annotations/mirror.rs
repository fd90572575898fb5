//! The annotations that send a copy of each request to another server.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    resolver::Resolver,
    risk::Risk,
    value::{
        url::{keeps_no_client_port, remote_url},
        *,
    },
};

const SECRET: &str = "lodesman/mirror-ssl-secret";

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "mirror-target",
        "",
        "The URL that gets a copy of each request that passes the guards, such as `https://test.example.com$request_uri`.",
        |policy, text| {
            let url = remote_url(text, &policy.variables)?;
            // nginx adds the request's query to a URL without variables.
            let rest = match url.is_bare() {
                true => "$request_uri",
                false if !text.contains(['$', '?']) => "$is_args$args",
                false => "",
            };
            let url = remote_url(&format!("{text}{rest}"), &policy.variables);
            set(&mut policy.mirror.url, url)
        },
    )
    .differs(keeps_no_client_port)
    .risk(Risk::High),
    annotation(
        "mirror-host",
        "",
        "The `Host` header of the copy, in place of the URL's host.",
        |policy, text| {
            let host = policy.template(one_word(text)?);
            set(&mut policy.mirror.host, host)
        },
    )
    .risk(Risk::High)
    .needs("mirror-target"),
    annotation(
        "mirror-request-body",
        "on",
        "`off` sends the copy without the request's body.",
        |policy, text| set(&mut policy.mirror.copies_body, switch(text)),
    )
    .needs("mirror-target"),
    annotation(
        SECRET,
        "",
        "The Secret whose `ca.crt` verifies the mirror, in place of the controller's authorities.",
        |policy, text| set(&mut policy.mirror_tls.secret, reference(text)),
    )
    .risk(Risk::Medium)
    .needs("mirror-target"),
    annotation(
        "lodesman/mirror-ssl-verify",
        "on",
        "`off` accepts any certificate from the mirror.",
        |policy, text| set(&mut policy.mirror_tls.is_off, on_or_true(text).map(|on| !on)),
    )
    .restores_upstream()
    .needs("mirror-target"),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    if policy.mirror.is_on()
        && let Err(cause) = policy.mirror_tls.clone().resolve(&mut policy.mirror.tls, resolver)
    {
        policy.mirror.url = None;
        resolver.warn(SECRET, cause).help = Some("the mirror gets no copies".into());
    }
}
