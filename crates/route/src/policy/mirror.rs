//! A server that gets a copy of each request, and whose answer is thrown away.

use super::remote::RemoteUrl;
use crate::{template::Template, tls::profile::TlsProfile};

#[derive(Clone, Debug, Default)]
pub struct Mirror {
    pub copies_body: bool,
    pub tls: TlsProfile,
    pub url: Option<RemoteUrl>,
    pub host: Option<Template>,
}

impl Mirror {
    pub fn is_on(&self) -> bool {
        self.url.is_some()
    }
}
