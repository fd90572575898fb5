//! The annotations that set headers, towards a backend or a client.

use lodesman_http::header;
use lodesman_route::{Template, policy::response::SetHeader};

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::{Closes, IngressPolicy},
    resolver::{Resolver, Unusable},
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation("upstream-vhost", "", "The `Host` that the backend gets.", |policy, text| {
        let value = policy.template(text)?;
        policy.headers.set(header::HOST, value);
        Ok(())
    }),
    annotation(
        "x-forwarded-prefix",
        "",
        "Sent as `X-Forwarded-Prefix` with a request that `rewrite-target` rewrites.",
        |policy, text| {
            let value = policy.template(text);
            set(&mut policy.headers.forwarded_prefix, value)
        },
    )
    .risk(Risk::Medium)
    .needs("rewrite-target"),
    annotation(
        "custom-headers",
        "",
        "A ConfigMap of response headers. `global-allowed-response-headers` must list their names.",
        |policy, text| set(&mut policy.custom_headers, reference(text)),
    )
    .risk(Risk::Medium)
    .guards_route(),
    annotation("enable-access-log", "true", "Logs this Ingress's requests.", |policy, text| {
        set(&mut policy.response.logs, boolean(text).map(|logs| (!logs).then_some(false)))
    }),
];

pub(super) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    if policy.headers.forwarded_prefix.is_some() && policy.redirects.rewrite.is_none() {
        policy.headers.forwarded_prefix = None;
    }
    let Some(reference) = policy.custom_headers.clone() else { return };
    match custom_headers(&reference, resolver) {
        Ok(headers) => policy.response.set.extend(headers),
        Err(cause) => drop(resolver.close(policy, Closes::Route, "custom-headers", cause)),
    }
}

fn custom_headers(reference: &str, resolver: &mut Resolver) -> Result<Vec<SetHeader>, Unusable> {
    let map = resolver.config_map(reference)?;
    let header = |(name, value): (&String, &String)| {
        let name = settable(name)?;
        if !resolver.settings.allowed_response_headers.contains(&name) {
            return Err(format!("`global-allowed-response-headers` does not list {name}"));
        }
        header_value(value.trim()).map_err(|invalid| format!("{name}: {}", invalid.message))?;
        Ok(SetHeader::new(name, Template::literal(value.trim())))
    };
    let headers = map.data.iter().map(header).collect::<Result<_, _>>();
    headers.map_err(|cause| format!("the ConfigMap {} cannot be used: {cause}", map.key).into())
}
