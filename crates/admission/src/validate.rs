//! Decodes one manifest entry and validates it, as an API server does before it stores an object.

use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use lodesman_objects::{Convert, Object, Report, convert::Findings, manifest::Entry};
use serde::de::DeserializeOwned;

/// Decodes an entry as a `T` and passes it to `convert`. Problems are added to `reports`. Returns
/// `None` for an object that an API server would refuse.
pub(crate) fn read<T: DeserializeOwned + Metadata<Ty = ObjectMeta>, U>(
    entry: &Entry,
    reports: &mut Vec<Report>,
    convert: impl FnOnce(T, &mut Findings) -> U,
) -> Option<U> {
    let mut findings = Findings::new(entry.reference.clone());
    let value = entry.decode::<T>(&mut findings).map(|found| {
        findings.metadata(found.metadata());
        convert(found, &mut findings)
    });
    let value = value.filter(|_| findings.errors() == 0);
    reports.extend(findings.diagnostics.into_iter().map(|found| entry.locate(found)));
    value
}

/// Converts an object that needs nothing from other objects.
pub(crate) fn plain<T: Convert>(found: T, findings: &mut Findings) -> Object {
    found.to_object(findings.reference.key.clone(), findings)
}
