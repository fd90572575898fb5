//! A server that gets a copy of each request, and whose answer is thrown away.

use http::HeaderValue;

use crate::{
    Policy, Remote, Scope, Template,
    annotations::{Declaration, Risk::*, declare, set, value::*},
    remote::RemoteUrl,
};

#[derive(Clone, Debug, Default)]
pub struct Mirror {
    pub copies_body: bool,
    url: Option<RemoteUrl>,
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
];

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
