//! Tests of the claims that pods get from ResourceClaimTemplates, and of admin access.

use lodesman_objects::{Kind, Object, devices::DeviceObject};

use super::{MAIN, object, pod, read};

const USES: &str = "resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]";

fn spec(fields: &str) -> String {
    format!(
        "spec: {{devices: {{requests: [{{name: a, exactly: {{deviceClassName: c, {fields}}}}}]}}}}"
    )
}

fn template(fields: &str) -> String {
    let rest = format!("spec: {{{}}}", spec(fields));
    object("resource.k8s.io/v1", "ResourceClaimTemplate", "one", &rest)
}

/// Returns the claim that each pod's status names, and the reports. Each such claim must exist.
fn generated(documents: &[String]) -> (Vec<String>, String) {
    let (objects, reports) = read(Kind::SIMULATING, documents);
    let mut names = Vec::new();
    for object in &objects {
        let Object::Pod(pod) = object else { continue };
        for name in pod.generated_claims.iter().filter_map(|(_, claim)| claim.clone()) {
            let key = pod.key.sibling(name.clone());
            let is_it = |it: &&Object| matches!(it, Object::Device(DeviceObject::Claim(claim)) if claim.key == key);
            assert_eq!(objects.iter().filter(is_it).count(), 1, "{key}");
            names.push(name.to_string());
        }
    }
    (names, reports)
}

fn job() -> String {
    let rest = format!("spec: {{parallelism: 2, template: {{spec: {{{MAIN}, {USES}}}}}}}");
    object("batch/v1", "Job", "train", &rest)
}

#[test]
fn each_pending_pod_gets_a_claim_of_its_own() {
    let (names, reports) = generated(&[pod("a", &format!("{MAIN}, {USES}")), job(), template("")]);
    assert_eq!(names, ["a/gpu", "train-0/gpu", "train-1/gpu"]);
    assert_eq!(reports, "");
}

#[test]
fn a_claim_is_made_again_only_if_the_files_lack_it() {
    let status = "status: {resourceClaimStatuses: [{name: gpu, resourceClaimName: a-gpu-x}]}";
    let pod = object("v1", "Pod", "a", &format!("spec: {{{MAIN}, {USES}}}, {status}"));
    let claim = object("resource.k8s.io/v1", "ResourceClaim", "a-gpu-x", &spec(""));
    assert_eq!(generated(&[pod.clone(), template(""), claim]).0, ["a-gpu-x"]);
    assert_eq!(generated(&[pod, template("")]).0, ["a/gpu"]);
}

#[test]
fn what_the_files_lack_is_reported_once() {
    let (names, reports) = generated(&[job(), pod("a", &format!("{MAIN}, {USES}, nodeName: n"))]);
    assert!(names.is_empty());
    assert_eq!(reports.matches("no ResourceClaimTemplate \"one\"").count(), 1, "{reports}");
    assert_eq!(reports.matches("its devices count as free").count(), 1, "{reports}");
}

#[test]
fn admin_access_needs_the_namespaces_label() {
    let admin = template("adminAccess: true");
    let (names, reports) = generated(&[job(), admin.clone()]);
    assert!(names.is_empty() && reports.contains("does not allow admin access"), "{reports}");
    let labelled = "shop, labels: {resource.kubernetes.io/admin-access: 'true'}";
    let (names, reports) = generated(&[job(), admin, object("v1", "Namespace", labelled, "")]);
    assert_eq!((names.len(), &*reports), (2, ""));
}

#[test]
fn an_older_version_is_named_as_such() {
    let (_, reports) = generated(&[object("resource.k8s.io/v1beta1", "ResourceClaim", "a", "")]);
    assert!(
        reports.contains("older than the version") && reports.contains("`exactly`"),
        "{reports}"
    );
}
