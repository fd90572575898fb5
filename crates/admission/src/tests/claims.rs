//! Tests of the default StorageClass, and of the claims that workloads get.

use lodesman_objects::{Kind, Object, StorageObject};

use super::{MAIN, object, read};

const SPEC: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";

fn class(name: &str, mode: &str) -> String {
    let metadata =
        format!("{name}, annotations: {{storageclass.kubernetes.io/is-default-class: 'true'}}");
    let rest = format!("provisioner: disks.example.com, volumeBindingMode: {mode}");
    object("storage.k8s.io/v1", "StorageClass", &metadata, &rest)
}

fn claim(metadata: &str, spec: &str) -> String {
    object("v1", "PersistentVolumeClaim", metadata, &format!("spec: {{{spec}}}"))
}

fn stateful_set() -> String {
    let scratch =
        format!("{{name: tmp, ephemeral: {{volumeClaimTemplate: {{spec: {{{SPEC}}}}}}}}}");
    let spec = format!(
        "spec: {{replicas: 2, selector: {{matchLabels: {{app: db}}}},
         template: {{metadata: {{labels: {{app: db}}}}, spec: {{{MAIN}, volumes: [{scratch}]}}}},
         volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{SPEC}}}}}]}}"
    );
    object("apps/v1", "StatefulSet", "db", &spec)
}

/// Returns the claims and the reports. A claim is written `name:class`, with a `!` if it is bound.
fn claims(documents: &[String]) -> (String, String) {
    let (objects, reports) = read(Kind::SIMULATING, documents);
    let described = objects.iter().filter_map(|object| match object {
        Object::Storage(StorageObject::Claim(it)) => Some(format!(
            "{}:{}{}",
            it.key.name,
            it.traits.class,
            if it.is_bound { "!" } else { "" }
        )),
        _ => None,
    });
    (described.collect::<Vec<_>>().join(" "), reports)
}

#[test]
fn only_a_new_claim_that_names_no_class_gets_the_default() {
    let none = claim("none", &format!("{SPEC}, storageClassName: ''"));
    let documents =
        [claim("new", SPEC), claim("old, uid: u", SPEC), none, class("fast", "Immediate")];
    assert_eq!(claims(&documents), ("new:fast old: none:".into(), String::new()));
}

#[test]
fn a_workloads_pods_get_the_claims_that_the_files_lack() {
    let kept = claim("data-db-0", &format!("{SPEC}, storageClassName: kept"));
    let (found, reports) = claims(&[kept, stateful_set(), class("late", "WaitForFirstConsumer")]);
    assert_eq!(
        (&*found, &*reports),
        ("data-db-0:kept db-0-tmp:late data-db-1:late db-1-tmp:late", "")
    );

    let (found, _) = claims(&[stateful_set(), class("now", "Immediate")]);
    assert_eq!(found, "data-db-0:now! db-0-tmp:now! data-db-1:now! db-1-tmp:now!");
    let (_, reports) = claims(&[stateful_set()]);
    assert!(reports.contains("the files hold no default StorageClass"), "{reports}");
}

#[test]
fn a_mistake_in_a_claim_or_class_is_reported() {
    for (document, expected) in [
        (claim("a", "accessModes: [ReadWriteOnce]"), "a size is required"),
        (claim("a", &SPEC.replace("Once", "One")), "\"ReadWriteOne\" is not one of"),
        (claim("a", &SPEC.replace("1Gi", "1GB")), "\"1GB\""),
        (claim("a", &format!("{SPEC}, volumeName: v")), "counts as not yet bound"),
        (class("a", "Late"), "\"Late\" is not one of"),
    ] {
        let (_, reports) = claims(&[document]);
        assert!(reports.contains(expected), "{reports}");
    }
}
