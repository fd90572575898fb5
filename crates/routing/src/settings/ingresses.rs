//! What Ingresses may ask for.

use http::StatusCode;

use crate::{
    Settings,
    annotations::{Declaration, Risk, declare, set, value::*},
};

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare("http-redirect-code", "308", "The status of the HTTPS redirect.", |settings, text| {
        let statuses = [
            ("301", StatusCode::MOVED_PERMANENTLY),
            ("302", StatusCode::FOUND),
            ("307", StatusCode::TEMPORARY_REDIRECT),
            ("308", StatusCode::PERMANENT_REDIRECT),
        ];
        set(&mut settings.redirect_status, one_of(text, &statuses))
    }),
    declare(
        "no-tls-redirect-locations",
        "/.well-known/acme-challenge",
        "Rules whose path starts with one of these, separated by commas, are not redirected to HTTPS.",
        |settings, text| {
            settings.plain_paths = list(text).map(Into::into).collect();
            Ok(())
        },
    ),
    declare(
        "allow-cross-namespace-resources",
        "false",
        "Lets an Ingress use the Secrets and ConfigMaps of other namespaces, and be their canary.",
        |settings, text| set(&mut settings.allow_cross_namespace_resources, boolean(text)),
    ),
    declare(
        "shared-hosts",
        "",
        "The hosts that any namespace may add to, separated by commas: `a.com`, `*.a.com` (all below it), `_` (rules without a host) or `*`.",
        |settings, text| {
            settings.shared_hosts = list(text).map(shared_host).collect::<Result<_, _>>()?;
            Ok(())
        },
    ),
    declare(
        "annotation-value-word-blocklist",
        "",
        "An Ingress with one of these words, separated by commas, in an annotation under the prefix is not served.",
        |settings, text| {
            settings.blocked_words = list(text).map(Into::into).collect();
            Ok(())
        },
    ),
    declare(
        "strict-validate-path-type",
        "true",
        "The webhook refuses Exact and Prefix paths with anything but letters, digits and `._-/`.",
        |settings, text| set(&mut settings.strict_validate_path_type, boolean(text)),
    ),
    declare(
        "annotations-risk-level",
        "High",
        "Annotations of a higher risk are refused. Snippets have a switch of their own.",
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
