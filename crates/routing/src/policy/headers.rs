//! Headers that an Ingress sets, towards its backend and its clients.

use http::{HeaderName, header};
use lodesman_objects::Name;

use super::response::SetHeader;
use crate::{
    Policy, Template,
    annotations::{Closes, Declaration, Resolver, Risk::*, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub struct Headers {
    /// Each replaces the client's and the proxy's own; one that comes to nothing removes them.
    pub to_backend: Vec<(HeaderName, Template)>,
    pub forwarded_prefix: Option<Template>,
    custom: Option<Name>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare("upstream-vhost", "", "The `Host` that the backend gets.", |policy, text| {
        let value = policy.template(text)?;
        policy.headers.set(header::HOST, value);
        Ok(())
    }),
    declare::<Policy>(
        "x-forwarded-prefix",
        "",
        "Sent as `X-Forwarded-Prefix` with a request that `rewrite-target` rewrites.",
        |policy, text| {
            let value = policy.template(text);
            set(&mut policy.headers.forwarded_prefix, value)
        },
    )
    .risk(Medium)
    .needs("rewrite-target"),
    declare::<Policy>(
        "custom-headers",
        "",
        "A ConfigMap of response headers. `global-allowed-response-headers` must list their names.",
        |policy, text| set(&mut policy.headers.custom, reference(text)),
    )
    .risk(Medium)
    .guards_route(),
    declare("enable-access-log", "true", "Logs this Ingress's requests.", |policy, text| {
        set(&mut policy.response.logs, boolean(text).map(|logs| (!logs).then_some(false)))
    }),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    if policy.headers.forwarded_prefix.is_some() && policy.redirects.rewrite.is_none() {
        policy.headers.forwarded_prefix = None;
    }
    let Some(reference) = policy.headers.custom.clone() else { return };
    match custom_headers(&reference, resolver) {
        Ok(headers) => policy.response.set.extend(headers),
        Err(cause) => drop(resolver.close(policy, Closes::Route, "custom-headers", cause)),
    }
}

impl Headers {
    pub(crate) fn set(&mut self, name: HeaderName, value: Template) {
        self.to_backend.retain(|(each, _)| *each != name);
        self.to_backend.push((name, value));
    }
}

/// Whether only the proxy may write this header, as it frames the message or steers the connection.
pub(crate) fn is_framing(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "content-length" | "transfer-encoding" | "connection" | "keep-alive" | "upgrade" | "te"
    )
}

/// A header that a user may set.
pub(crate) fn settable(name: &str) -> Result<HeaderName, String> {
    match HeaderName::try_from(name) {
        Ok(name) if is_framing(&name) => Err(format!("only the proxy sets {name}")),
        Ok(name) => Ok(name),
        Err(_) => Err(format!("{name:?} is no header's name")),
    }
}

fn custom_headers(reference: &str, resolver: &mut Resolver) -> Result<Vec<SetHeader>, String> {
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
    headers.map_err(|cause| format!("the ConfigMap {} cannot be used: {cause}", map.key))
}
