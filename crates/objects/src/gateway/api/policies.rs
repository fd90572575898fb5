//! The fields of ReferenceGrants and BackendTLSPolicies.

use std::collections::BTreeMap;

use super::LocalReference;

schema! {
    struct ReferenceGrantSpec { from: Vec<GrantFrom>, to: Vec<GrantTo> }

    struct GrantFrom { group: Option<String>, kind: Option<String>, namespace: String }

    struct GrantTo { group: Option<String>, kind: Option<String>, name: Option<String> }

    struct BackendTlsPolicySpec {
        target_refs: Vec<PolicyTarget>,
        validation: BackendValidation,
        options: BTreeMap<String, String>,
    }

    struct PolicyTarget {
        group: Option<String>,
        kind: Option<String>,
        name: String,
        section_name: Option<String>,
    }

    struct BackendValidation {
        ca_certificate_refs: Vec<LocalReference>,
        #[serde(rename = "wellKnownCACertificates")]
        well_known: Option<String>,
        hostname: String,
        subject_alt_names: Vec<AltName>,
    }

    struct AltName { r#type: String, hostname: Option<String>, uri: Option<String> }
}
