//! What a FastCGI backend is told about a request, besides its headers. The proxy evaluates these
//! parameters for each request, and sends them in the order in which they stand here.

use crate::{name::Name, template::Template};

#[derive(Clone, Debug, Default)]
pub struct FastCgi {
    /// Is appended to `$fastcgi_script_name` when the path ends in a slash.
    pub index: Option<Name>,
    /// A name may be repeated, as in nginx. php-fpm then uses the last value.
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: Name,
    pub value: Template,
    /// The parameter is left out when its value is empty.
    pub is_optional: bool,
}
