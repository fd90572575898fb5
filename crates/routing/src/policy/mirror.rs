//! A server that gets a copy of each request, and whose answer is thrown away.

use http::HeaderValue;

use super::backend_tls::{RemoteTls, on_or_true};
use crate::{
    Policy, Remote, Scope, Template,
    annotations::{Declaration, Resolver, Risk::*, declare, set, value::*},
    remote::RemoteUrl,
};

const SECRET: &str = "lodesman/mirror-ssl-secret";

#[derive(Clone, Debug, Default)]
pub struct Mirror {
    pub copies_body: bool,
    pub tls: RemoteTls,
    pub(crate) url: Option<RemoteUrl>,
    host: Option<Template>,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "mirror-target",
        "",
        "Gets a copy of each request that is let in, as in `https://test.example.com$request_uri`.",
        |policy, text| {
            let url = RemoteUrl::parse(text, &policy.variables)?;
            // nginx adds the request's query to a URL without variables.
            let rest = match url.is_bare() {
                true => "$request_uri",
                false if !text.contains(['$', '?']) => "$is_args$args",
                false => "",
            };
            let url = RemoteUrl::parse(&format!("{text}{rest}"), &policy.variables);
            set(&mut policy.mirror.url, url)
        },
    )
    .risk(High),
    declare::<Policy>("mirror-host", "", "The copy's `Host`, if not the URL's.", |policy, text| {
        let host = policy.template(one_word(text)?);
        set(&mut policy.mirror.host, host)
    })
    .risk(High)
    .needs("mirror-target"),
    declare::<Policy>("mirror-request-body", "on", "`off` leaves out the body.", |policy, text| {
        set(&mut policy.mirror.copies_body, switch(text))
    })
    .needs("mirror-target"),
    declare::<Policy>(
        SECRET,
        "",
        "The Secret whose `ca.crt` judges the mirror's certificate, in place of the controller's authorities.",
        |policy, text| set(&mut policy.mirror.tls.secret, reference(text)),
    )
    .risk(Medium)
    .needs("mirror-target"),
    declare::<Policy>(
        "lodesman/mirror-ssl-verify",
        "on",
        "`off` accepts any certificate from the mirror.",
        |policy, text| set(&mut policy.mirror.tls.is_off, on_or_true(text).map(|on| !on)),
    )
    .needs("mirror-target"),
];

pub(super) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    if policy.mirror.is_on()
        && let Err(cause) = policy.mirror.tls.resolve(resolver)
    {
        policy.mirror.url = None;
        resolver.warn(SECRET, cause).help = Some("the mirror gets no copies".into());
    }
}

impl Mirror {
    pub fn is_on(&self) -> bool {
        self.url.is_some()
    }

    /// Where the copy goes, or why it goes nowhere.
    pub fn remote(&self, scope: &Scope) -> Option<Result<Remote, &'static str>> {
        Some(self.url.as_ref()?.fill_in(scope))
    }

    pub fn host(&self, scope: &Scope) -> Option<HeaderValue> {
        self.host.as_ref()?.header(scope)
    }
}
