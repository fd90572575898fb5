//! The ConfigMap keys that limit what Ingresses may ask for, and those for the HTTPS redirect.

use http::StatusCode;

use crate::ingress::{
    declaration::{Declaration, key, set},
    risk::Risk,
    settings::IngressSettings,
    value::*,
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key("http-redirect-code", "308", "The status of the HTTPS redirect.", |settings, text| {
        let statuses = [
            ("301", StatusCode::MOVED_PERMANENTLY),
            ("302", StatusCode::FOUND),
            ("307", StatusCode::TEMPORARY_REDIRECT),
            ("308", StatusCode::PERMANENT_REDIRECT),
        ];
        set(&mut settings.redirect_status, one_of(text, &statuses))
    }),
    key(
        "no-tls-redirect-locations",
        "/.well-known/acme-challenge",
        "Rules whose path starts with one of these, separated by commas, are not redirected to HTTPS.",
        |settings, text| {
            settings.plain_paths = list(text).map(Into::into).collect();
            Ok(())
        },
    ),
    key(
        "allow-cross-namespace-resources",
        "false",
        "Lets an Ingress use the Secrets and ConfigMaps of other namespaces, and be their canary.",
        |settings, text| set(&mut settings.allow_cross_namespace_resources, boolean(text)),
    ),
    key(
        "shared-hosts",
        "",
        "The hosts that any namespace may add to, separated by commas: `a.com`, `*.a.com` (all below it), `_` (rules without a host) or `*`.",
        |settings, text| {
            settings.shared_hosts = list(text).map(shared_host).collect::<Result<_, _>>()?;
            Ok(())
        },
    ),
    key(
        "annotation-value-word-blocklist",
        "",
        "Words, separated by commas. An Ingress is not served if an annotation under the prefix contains one.",
        |settings, text| {
            settings.blocked_words = list(text).map(Into::into).collect();
            Ok(())
        },
    ),
    key(
        "strict-validate-path-type",
        "true",
        "The webhook refuses Exact and Prefix paths with anything but letters, digits and `._-/`.",
        |settings, text| set(&mut settings.strict_validate_path_type, boolean(text)),
    ),
    key(
        "annotations-risk-level",
        "High",
        "Annotations with a higher risk level are refused. Snippets depend on `allow-snippet-annotations` instead.",
        |settings, text| {
            use Risk::*;
            let levels = [("Low", Low), ("Medium", Medium), ("High", High), ("Critical", Critical)];
            set(&mut settings.risk_level, one_of(text, &levels))
        },
    ),
];

fn shared_host(text: &str) -> Result<String, Invalid> {
    Ok(one_word(text)?.to_ascii_lowercase())
}
