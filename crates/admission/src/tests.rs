//! Tests that take scheduling objects from manifest text through admission.

mod claims;
mod devices;
mod workloads;

use std::sync::Arc;

use k8s_openapi::api::core::v1 as api;
use lodesman_objects::{
    Kind, Labels, Object, Pod, PodSpec, ReadOptions, Severity, convert, manifest::Manifest, yaml,
};
use proptest::{prelude::*, test_runner::RngSeed};

const MAIN: &str = "containers: [{name: main}]";

/// The objects, and the reports as lines.
fn read(kinds: &[Kind], documents: &[String]) -> (Vec<Object>, String) {
    let options = ReadOptions { namespace: "shop".into(), kinds: kinds.into() };
    let (mut entries, mut reports) = (Vec::new(), Vec::new());
    for (index, text) in documents.iter().enumerate() {
        let file = format!("{index:02}.yaml").into();
        let manifest = Manifest::read(&file, text.as_bytes(), &options).unwrap();
        entries.extend(manifest.entries);
        reports.extend(manifest.reports);
    }
    crate::admit(&mut entries, kinds, &<_>::default(), &mut reports);
    let objects = entries.into_iter().filter_map(|entry| entry.object);
    (objects.collect(), reports.iter().map(|report| format!("{report}\n")).collect())
}

fn object(version: &str, kind: &str, metadata: &str, rest: &str) -> String {
    format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {metadata}}}, {rest}}}")
}

fn pod(metadata: &str, spec: &str) -> String {
    object("v1", "Pod", metadata, &format!("spec: {{{spec}}}"))
}

fn pods(documents: &[String]) -> Vec<Arc<Pod>> {
    let (objects, reports) = read(Kind::SIMULATING, documents);
    assert_eq!(reports, "");
    let pod = |object| if let Object::Pod(pod) = object { Some(pod) } else { None };
    objects.into_iter().filter_map(pod).collect()
}

fn spec(text: &str) -> Arc<PodSpec> {
    pods(&[pod("a", text)])[0].spec.clone()
}

fn asking(cpu: &str) -> String {
    format!("resources: {{requests: {{cpu: {cpu}}}}}")
}

/// As a watch would convert it, with no defaults.
fn stored(text: &str) -> lodesman_objects::Converted {
    let tree = yaml::Tree::parse(text.as_bytes()).unwrap();
    convert(yaml::decode::<api::Pod>(tree.documents().next().unwrap()).value.unwrap(), "shop")
}

#[test]
fn a_missing_request_is_its_limit() {
    let resources = "{requests: {cpu: 0.5}, limits: {cpu: 2, memory: 1Ki, example.com/gpu: 1}}";
    let found = spec(&format!("containers: [{{name: a, resources: {resources}}}]"));
    assert_eq!((found.requests.cpu, found.requests.memory), (500, 1024));
    assert_eq!(found.requests.scalars, [("example.com/gpu".into(), 1)]);
    assert_eq!(&*found.scheduler_name, "default-scheduler");
}

#[test]
fn memory_in_thousandths_is_questioned_unless_a_cluster_may_have_written_it() {
    let reports = |memory| {
        let spec =
            format!("containers: [{{name: a, resources: {{requests: {{memory: {memory}}}}}}}]");
        read(Kind::SIMULATING, &[pod("a", &spec)]).1
    };
    assert!(reports("512m").contains("did you mean `512Mi`?"));
    assert_eq!(reports("1181116006400m"), "");
}

#[test]
fn pod_level_requests_come_from_the_containers_and_then_the_limits() {
    let containers = format!("containers: [{{name: a, {}}}, {{name: b}}]", asking("300m"));
    let found = spec(&format!("{containers}, resources: {{limits: {{cpu: 2, memory: 1Mi}}}}"));
    assert_eq!((found.requests.cpu, found.requests.memory), (300, 1 << 20));
    let found = spec(&format!("{containers}, {}, overhead: {{cpu: 10m}}", asking("1")));
    assert_eq!((found.requests.cpu, found.scored_when_pending.cpu), (1010, 410));
}

#[test]
fn the_containers_huge_pages_become_pod_level_and_so_outlast_an_infeasible_resize() {
    let spec = format!(
        "spec: {{{}, containers: [{{name: a, resources: {{limits: {{hugepages-2Mi: 4Mi}}}}}}]}}",
        asking("1")
    );
    let status =
        "status: {conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}],
        containerStatuses: [{name: a, resources: {requests: {cpu: 1}}}]}";
    let found = pods(&[object("v1", "Pod", "a", &format!("{spec}, {status}"))]);
    assert_eq!(*found[0].spec.requests.scalars, [("hugepages-2Mi".into(), 4 << 20)]);
}

#[test]
fn a_resize_holds_the_larger_amount_unless_it_is_infeasible() {
    let cpu = |wanted: &str, reason: &str| {
        let spec = format!("spec: {{containers: [{{name: a, {}}}]}}", asking(wanted));
        let status = format!(
            "status: {{containerStatuses: [{{name: a, {}}}], \
             conditions: [{{type: PodResizePending, status: 'True', reason: {reason}}}]}}",
            asking("2")
        );
        pods(&[object("v1", "Pod", "a", &format!("{spec}, {status}"))])[0].spec.requests.cpu
    };
    let found = [cpu("1", "Deferred"), cpu("3", "Deferred"), cpu("3", "Infeasible")];
    assert_eq!(found, [2000, 3000, 2000]);
}

#[test]
fn priorities_come_from_classes_in_any_file() {
    let class = |name, rest| object("scheduling.k8s.io/v1", "PriorityClass", name, rest);
    let found = pods(&[
        pod("a", MAIN),
        pod("b", &format!("{MAIN}, priorityClassName: polite")),
        pod("c", &format!("{MAIN}, priorityClassName: polite, priority: 9")),
        pod("d", &format!("{MAIN}, priorityClassName: system-node-critical")),
        pod("e", &format!("{MAIN}, priorityClassName: absent, priority: 7")),
        class("high", "value: 8, globalDefault: true"),
        class("usual", "value: 5, globalDefault: true"),
        class("polite", "value: 9, preemptionPolicy: Never"),
    ]);
    let found: Vec<_> = found.iter().map(|p| (p.spec.priority, p.spec.never_preempts)).collect();
    assert_eq!(found, [(5, false), (9, true), (9, true), (2_000_001_000, false), (7, false)]);
}

#[test]
fn runtime_classes_and_limit_ranges_complete_only_pods_that_were_never_stored() {
    let runtime = "handler: kata, overhead: {podFixed: {cpu: 250m}}, \
        scheduling: {nodeSelector: {vm: 'yes'}, tolerations: [{key: vm, operator: Exists}]}";
    let range = "spec: {limits: [{type: Container, default: {cpu: 1}, max: {cpu: 2}}]}";
    let text = format!("{MAIN}, runtimeClassName: kata");
    let found = pods(&[
        pod("written", &text),
        pod("elsewhere, namespace: other", &text),
        pod("stored, uid: u", &text),
        object("node.k8s.io/v1", "RuntimeClass", "kata", runtime),
        object("v1", "LimitRange", "usual", range),
    ]);
    assert_eq!(found.iter().map(|p| p.spec.requests.cpu).collect::<Vec<_>>(), [1250, 250, 0]);
    assert!(!found[0].spec.node_selector.matches(&Labels::default()));
    let tolerated: Vec<_> =
        found[0].spec.tolerations.iter().flat_map(|t| t.key.as_deref()).collect();
    assert_eq!(tolerated, ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "vm"]);
}

#[test]
fn label_keys_join_the_selector() {
    let term = "{topologyKey: zone, labelSelector: {}, matchLabelKeys: [hash, absent], \
        mismatchLabelKeys: [tenant]}";
    let rules = format!("{{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}");
    let text = format!("{MAIN}, affinity: {{podAntiAffinity: {rules}}}");
    let found = pods(&[pod("a, labels: {hash: new, tenant: us}", &text)]);
    let selector = found[0].spec.pod_terms[0].selector.as_ref().unwrap();
    let matches =
        |hash, tenant| selector.matches(&Labels::from_iter([("hash", hash), ("tenant", tenant)]));
    let verdicts = [matches("new", "them"), matches("old", "them"), matches("new", "us")];
    assert_eq!(verdicts, [true, false, false]);
}

#[test]
fn on_the_host_network_a_container_port_is_a_host_port() {
    let containers = "containers: [{name: a, ports: [{containerPort: 80}]}]";
    assert!(spec(containers).host_ports.is_empty());
    assert_eq!(spec(&format!("{containers}, hostNetwork: true")).host_ports[0].port, 80);
}

#[test]
fn a_node_offers_its_capacity_and_a_namespace_has_its_name_as_a_label() {
    let node = object("v1", "Node", "n1", "status: {capacity: {cpu: 4, pods: 110}}");
    let (objects, reports) = read(Kind::SIMULATING, &[node, pod("a", MAIN)]);
    let [Object::Node(node), _, Object::Namespace(namespace)] = &objects[..] else {
        panic!("{objects:?}")
    };
    assert_eq!((node.allocatable.cpu, node.pod_limit, &*reports), (4000, 110, ""));
    assert_eq!(namespace.labels.get("kubernetes.io/metadata.name"), Some(&"shop".into()));
    let (_, reports) = read(Kind::SIMULATING, &[object("v1", "Node", "n1", "spec: {}")]);
    assert!(reports.contains("room for no pods"), "{reports}");
}

#[test]
fn a_budget_without_a_status_gets_the_controllers() {
    let allowed = |rule: &str, status: &str| {
        let running =
            |name| pod(&format!("{name}, labels: {{a: b}}"), &format!("{MAIN}, nodeName: n1"));
        let rest = format!("spec: {{selector: {{matchLabels: {{a: b}}}}, {rule}}}, {status}");
        let budget = object("policy/v1", "PodDisruptionBudget", "b", &rest);
        let pending = pod("d, labels: {a: b}", MAIN);
        let all = [budget, running("a"), running("b"), running("c"), pending];
        match &read(Kind::SIMULATING, &all).0[0] {
            Object::DisruptionBudget(budget) => Some(budget.disruptions_allowed),
            _ => None,
        }
    };
    assert_eq!(allowed("minAvailable: 1", ""), Some(2));
    assert_eq!(allowed("minAvailable: 51%", ""), Some(0));
    assert_eq!(allowed("maxUnavailable: 2", ""), Some(1));
    assert_eq!(allowed("minAvailable: 1", "status: {disruptionsAllowed: 0}"), Some(0));
    assert_eq!(allowed("minAvailable: half", ""), None);
}

#[test]
fn a_pod_that_would_be_refused_is_an_error_only_for_those_who_read_pods() {
    let with = |resources| format!("containers: [{{name: a, resources: {resources}}}]");
    for (text, cause) in [
        (with("{requests: {cpu: 1GB}}"), "requests.cpu: \"1GB\" is not a quantity"),
        (with("{limits: {cpu: -1}}"), "is negative"),
        (with("{requests: {memroy: 1}}"), "did you mean `memory`?"),
        (with("{requests: {cpu: 2}, limits: {cpu: 1}}"), "above its limit"),
        (format!("{MAIN}, priorityClassName: gold"), "no PriorityClass \"gold\""),
        (
            format!("{MAIN}, priorityClassName: system-node-critical, priority: 1"),
            "gives 2000001000",
        ),
        (format!("{MAIN}, runtimeClassName: kata"), "no RuntimeClass \"kata\""),
        (format!("{MAIN}, tolerations: [{{operator: Exist}}]"), "did you mean `Exists`?"),
        ("containers: a".into(), "expected a list"),
        (String::new(), "at least one container"),
    ] {
        let (objects, reports) = read(Kind::SIMULATING, &[pod("a", &text)]);
        assert!(reports.contains("00.yaml:1:") && reports.contains(cause), "{text}: {reports}");
        assert!(!objects.iter().any(|object| matches!(object, Object::Pod(_))), "{text}");
        assert_eq!(read(Kind::ROUTING, &[pod("a", &text)]), (Vec::new(), String::new()));
    }
}

#[test]
fn a_stored_pod_with_a_rule_that_is_not_understood_is_kept_and_fits_nowhere() {
    let rule = "{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: Someday}";
    let converted = stored(&pod("a", &format!("{MAIN}, topologySpreadConstraints: [{rule}]")));
    let Some(Object::Pod(pod)) = converted.object else { panic!("the pod is lost") };
    assert_eq!(pod.spec.node_affinity.required, Some([].into()));
    assert_eq!(converted.diagnostics[0].severity, Severity::Warning);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_pod_requests_the_most_that_runs_at_one_time(
        init in prop::collection::vec((any::<bool>(), 0..5000_i64), 0..5),
        main in prop::collection::vec(0..5000_i64, 1..4),
        overhead in 0..500_i64,
    ) {
        let container = |cpu: &i64, policy| format!("{{{}, {policy}}},", asking(&format!("{cpu}m")));
        let policy = |is_sidecar| if is_sidecar { "restartPolicy: Always" } else { "" };
        let first: String = init.iter().map(|(is_sidecar, cpu)| container(cpu, policy(*is_sidecar))).collect();
        let then: String = main.iter().map(|cpu| container(cpu, "")).collect();
        let text = format!("initContainers: [{first}], containers: [{then}], overhead: {{cpu: {overhead}m}}");
        let Some(Object::Pod(found)) = stored(&pod("a", &text)).object else { panic!("no pod") };

        let sidecars = |end: usize| init[..end].iter().filter(|each| each.0).map(|each| each.1).sum::<i64>();
        let starting = (0..init.len()).map(|index| sidecars(index) + init[index].1);
        let running = sidecars(init.len()) + main.iter().sum::<i64>();
        prop_assert_eq!(found.spec.requests.cpu, starting.fold(running, i64::max) + overhead);
    }
}
