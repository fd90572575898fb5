//! Says how rate and connection limits tell clients apart, and with which status they refuse.

use http::StatusCode;

use crate::template::Template;

#[derive(Clone, Debug, Default)]
pub struct LimitSettings {
    pub rate_status: StatusCode,
    pub connection_status: StatusCode,
    pub client: Template,
}
