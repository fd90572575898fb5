//! Says when the cluster is newer than the API types in this build: once for its version, and once
//! for each field that the types lack.

use std::{collections::BTreeSet, sync::Mutex};

use lodesman_objects::{FieldPath, printable};

use crate::{Cluster, client::in_time};

/// The release of Kubernetes whose fields k8s-openapi is built with.
const KNOWN: (u32, u32) = (1, 37);
/// How many unknown fields are remembered. Further ones get no warning.
const FIELD_LIMIT: usize = 256;

/// Warns if the API server is newer than [`KNOWN`]. If it does not answer, the watches say so.
pub(super) async fn warn_if_newer(cluster: Cluster) {
    let Ok(Ok(version)) = in_time(cluster.client.apiserver_version()).await else { return };
    if is_newer(&version.major, &version.minor) {
        let (major, minor) = KNOWN;
        tracing::warn!(
            "the API server is {}, and Lodesman knows the fields of Kubernetes {major}.{minor}; \
             a pod with an unknown field among its constraints stays Pending",
            printable(&version.git_version)
        );
    }
}

/// Warns of each of these fields, unless an earlier object of the kind has had it too.
pub(super) fn warn_of_unknown_fields(kind: &'static str, fields: &[FieldPath]) {
    static SEEN: Mutex<BTreeSet<(&str, FieldPath)>> = Mutex::new(BTreeSet::new());
    for field in fields {
        let (Ok(mut seen), field) = (SEEN.lock(), field.without_indexes()) else { return };
        if seen.len() < FIELD_LIMIT && seen.insert((kind, field.clone())) {
            tracing::warn!("a {kind} has the field {field}, which Lodesman does not know");
        }
    }
}

/// Managed clusters write their minor version as `37+`.
fn is_newer(major: &str, minor: &str) -> bool {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    number(major).zip(number(minor)).is_some_and(|version| version > KNOWN)
}

#[cfg(test)]
mod tests {
    use super::is_newer;

    #[test]
    fn only_a_later_release_is_newer() {
        let versions = [("1", "9"), ("1", "37+"), ("", ""), ("1", "38+"), ("1", "100"), ("2", "0")];
        let newer = versions.map(|(major, minor)| is_newer(major, minor));
        assert_eq!(newer, [false, false, false, true, true, true]);
    }
}
