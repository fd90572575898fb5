//! The fields of a route's filters.

use serde::de::IgnoredAny;

use super::LocalReference;

schema! {
    /// `type` says which one of the other fields is set.
    struct Filter {
        r#type: String,
        request_header_modifier: Option<HeaderModifier>,
        response_header_modifier: Option<HeaderModifier>,
        request_mirror: Option<Mirror>,
        extension_ref: Option<LocalReference>,
        request_redirect: Option<Redirect>,
        url_rewrite: Option<UrlRewrite>,
        cors: Option<Cors>,
        external_auth: Option<IgnoredAny>,
    }

    struct HeaderModifier { set: Vec<Header>, add: Vec<Header>, remove: Vec<String> }

    struct Header { name: String, value: String }

    struct Mirror { backend_ref: MirrorBackend, percent: Option<i64>, fraction: Option<Fraction> }

    struct MirrorBackend {
        group: Option<String>,
        kind: Option<String>,
        namespace: Option<String>,
        name: String,
        port: Option<i64>,
    }

    struct Fraction { numerator: Option<i64>, denominator: Option<i64> }

    struct Redirect {
        scheme: Option<String>,
        hostname: Option<String>,
        port: Option<i64>,
        path: Option<PathModifier>,
        status_code: Option<i64>,
    }

    struct UrlRewrite { hostname: Option<String>, path: Option<PathModifier> }

    struct PathModifier {
        r#type: String,
        replace_full_path: Option<String>,
        replace_prefix_match: Option<String>,
    }

    struct Cors {
        allow_origins: Vec<String>,
        allow_methods: Vec<String>,
        allow_headers: Vec<String>,
        expose_headers: Vec<String>,
        allow_credentials: bool,
        max_age: Option<i64>,
    }
}
