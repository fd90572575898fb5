//! After any sequence of events, with queries between them, every index equals a recount.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::{
    Life, Operator, PodSpec, Requirement, Resources, Selector, Taint, TaintEffect, TermRole,
};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

#[derive(Clone, Debug)]
enum Operation {
    PutNode(Node),
    RemoveNode(String),
    PutPod(Pod),
    RemovePod(Key),
}

fn labels(keys: [&'static str; 2]) -> impl Strategy<Value = Labels> {
    vec((select(keys.to_vec()), "[xyz]?"), 0..4).prop_map(Labels::from_iter)
}

fn selector(keys: [&'static str; 2]) -> impl Strategy<Value = Selector> {
    let values = || vec("[xyz]".prop_map(Name::from), 1..4).prop_map(Box::from);
    let operator = prop_oneof![
        3 => values().prop_map(Operator::In),
        1 => values().prop_map(Operator::NotIn),
        1 => Just(Operator::Exists),
        1 => Just(Operator::DoesNotExist),
    ];
    let requirement = (select(keys.to_vec()), operator)
        .prop_map(|(key, operator)| Requirement { key: key.into(), operator });
    vec(requirement, 0..3).prop_map(|all| Selector(all.into()))
}

const POD_LABELS: [&str; 2] = ["app", "index"];
const NODE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "rack"];

fn node() -> impl Strategy<Value = Node> {
    let effect = select(vec![TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule]);
    let taint = effect.prop_map(|effect| Taint { key: "t".into(), value: "".into(), effect });
    let marks = (option::weighted(0.2, taint), prop::bool::weighted(0.2), option::of("[ab]"));
    ("n[0-5]", labels(NODE_LABELS), 1..4i64, marks).prop_map(
        |(name, labels, cpu, (taint, is_unschedulable, image))| Node {
            key: Key::new("", name),
            labels,
            is_unschedulable,
            taints: taint.into_iter().collect(),
            allocatable: Resources { cpu, ..Resources::default() },
            pod_limit: cpu,
            declared_features: [].into(),
            images: image.map(|name| (name.into(), 1)).into_iter().collect(),
        },
    )
}

fn key() -> impl Strategy<Value = Key> {
    ("[ab]", "p[0-9]").prop_map(|(namespace, name)| Key::new(namespace, name))
}

fn pod() -> impl Strategy<Value = Pod> {
    let term = option::weighted(0.9, selector(POD_LABELS)).prop_map(|selector| PodTerm {
        role: TermRole::RequiredAntiAffinity,
        topology_key: "rack".into(),
        selector,
        namespaces: ["a".into()].into(),
        namespace_selector: None,
    });
    let spec = (0..3i32, vec(term, 0..3)).prop_map(|(size, terms)| {
        let requests = Resources { cpu: size.into(), ..Resources::default() };
        let (scored_when_placed, pod_terms) = (requests.clone(), terms.into());
        PodSpec { priority: size, requests, scored_when_placed, pod_terms, ..PodSpec::default() }
    });
    let life = select(vec![Life::Active, Life::Active, Life::Terminating]);
    (key(), labels(POD_LABELS), "n[0-5]", life, spec).prop_map(|(key, labels, node, life, spec)| {
        Pod {
            key,
            uid: None,
            labels,
            created: None,
            started: None,
            owner: None,
            node: Some(node.into()),
            nominated_node: None,
            generated_claims: [].into(),
            life,
            unscheduled: None,
            spec: spec.into(),
        }
    })
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        3 => node().prop_map(Operation::PutNode),
        1 => "n[0-5]".prop_map(Operation::RemoveNode),
        8 => pod().prop_map(Operation::PutPod),
        3 => key().prop_map(Operation::RemovePod),
    ]
}

/// The pods on known nodes.
type Placed<'a> = [(NodeId, &'a Arc<Pod>)];

fn check_nodes(cache: &Cache, nodes: &BTreeMap<Name, Arc<Node>>, placed: &Placed) {
    assert_eq!([cache.nodes.len(), cache.ids.len()], [nodes.len(); 2]);
    for (name, node) in nodes {
        let (id, state) = cache.id(name).map(|id| (id, &cache.nodes[id])).unwrap();
        let own = placed.iter().filter(|(each, _)| *each == id).map(|(_, pod)| Arc::clone(pod));
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|pod| state.pods.iter().position(|each| each == pod));
        assert_eq!(*state, NodeState::new(node.clone(), own));
    }
    let images = cache.images.iter();
    let indexed = images.flat_map(|(name, image)| image.nodes.iter().map(move |id| (name, *id)));
    let held = nodes.iter().flat_map(|(name, node)| {
        node.images.iter().map(|(image, _)| (image, cache.id(name).unwrap()))
    });
    assert_eq!(BTreeSet::from_iter(indexed), BTreeSet::from_iter(held));
}

fn check_layout(cache: &Cache, node_selector: &Selector) {
    let fresh = Layout::new(&cache.nodes);
    let [kept, recounted] = [cache.layout(), &fresh].map(|layout| {
        let flags = [layout.has_cordons, layout.has_hard_taints, layout.has_soft_taints];
        let slots = NODE_LABELS.map(|key| {
            let topology = layout.topology(&cache.nodes, &key.into());
            (0..cache.nodes.len()).map(|id| topology.domain(id)).collect::<Vec<_>>()
        });
        (layout.order.clone(), flags, slots)
    });
    assert_eq!(kept, recounted);
    let spec = PodSpec { node_selector: node_selector.clone(), ..PodSpec::default() };
    let admitted = cache.layout().admitted(&cache.nodes, &spec);
    for (id, state) in cache.nodes.iter().enumerate() {
        let is_admitted = admitted.as_ref().is_none_or(|admitted| admitted[id]);
        assert_eq!(is_admitted, node_selector.matches(&state.node.labels));
    }
}

fn check_pod_index(cache: &Cache, selector: &Selector, placed: &Placed) {
    for topology in NODE_LABELS.map(|key| cache.topology(&key.into())) {
        let [mut kept, mut recounted] = [(); 2].map(|()| BTreeMap::<_, i64>::new());
        cache.pod_index.matching(selector, |scope, counts| {
            let mut add = |by, place, count| {
                let key = (scope.namespace.clone(), scope.is_terminating, by, place);
                *kept.entry(key).or_default() += count;
            };
            counts.iter().for_each(|(id, count)| add("node", id, count));
            counts.by_slot_summing_from(1, &topology, |slot, count| add("slot", slot, count));
        });
        kept.retain(|_, count| *count != 0);
        for (id, pod) in placed.iter().filter(|(_, pod)| selector.matches(&pod.labels)) {
            for (by, place) in [("node", *id), ("slot", topology.slot(*id))] {
                let key = (pod.key.namespace.clone(), pod.life != Life::Active, by, place);
                *recounted.entry(key).or_default() += 1;
            }
        }
        assert_eq!(kept, recounted, "{selector:?}");
    }
}

fn check_terms(cache: &Cache, labels: &Labels, placed: &Placed) {
    let selects = |term: &PodTerm| cache.selects(term, &"a".into(), labels);
    let [mut kept, mut recounted] = [(); 2].map(|()| HashMap::<_, i64>::default());
    for (term, counts) in cache.pod_index.terms(labels).filter(|(term, _)| selects(term)) {
        counts.iter().for_each(|(id, count)| *kept.entry((term, id)).or_default() += count);
    }
    for (id, pod) in placed {
        let terms = pod.spec.pod_terms.iter().filter(|term| selects(term));
        terms.for_each(|term| *recounted.entry((term, *id)).or_default() += 1);
    }
    assert_eq!(kept, recounted);
}

/// `figure` is arbitrary, but like a real result it depends on the requests and on the node's
/// state.
fn check_memos(cache: &Cache, memos: &Memos, cpu: i64) {
    let memo = memos.of(cache, &Resources { cpu, ..Resources::default() });
    for (id, state) in cache.nodes.iter().enumerate() {
        let figure =
            cpu + 3 * state.pod_limit + 12 * state.pods.len() as i64 + 50 * state.scored_cpu;
        assert_eq!(memo.get(id, || figure), figure);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The same three selectors are asked again and again, so their cached counts must stay right
    /// across changes.
    #[test]
    fn every_index_equals_a_recount(
        operations in vec((operation(), 0..3usize), 1..80),
        selectors in vec(selector(POD_LABELS), 3),
        node_selector in selector(NODE_LABELS),
        probe in labels(POD_LABELS),
    ) {
        // With small limits, even a few pods make the cache keep, evict and rebuild its figures.
        let mut cache =
            Cache { journal: Journal::new(4), pod_index: PodIndex::new(2, 2), ..Cache::default() };
        let (mut nodes, mut pods) = (BTreeMap::new(), BTreeMap::new());
        let memos = Memos::default();
        for (operation, query) in operations {
            match operation {
                Operation::PutNode(node) => {
                    nodes.insert(node.key.name.clone(), Arc::new(node.clone()));
                    cache.put_node(node.into());
                }
                Operation::RemoveNode(name) => {
                    nodes.remove(&*name);
                    cache.remove_node(&name.into());
                }
                Operation::PutPod(pod) => {
                    pods.insert(pod.key.clone(), Arc::new(pod.clone()));
                    cache.remove_pod(&pod.key);
                    cache.add_pod(pod.into());
                }
                Operation::RemovePod(key) => {
                    pods.remove(&key);
                    cache.remove_pod(&key);
                }
            }
            let on_node = |pod: &Pod| cache.id(pod.node.as_ref()?);
            let placed: Vec<_> = pods.values().filter_map(|pod| Some((on_node(pod)?, pod))).collect();
            check_nodes(&cache, &nodes, &placed);
            check_layout(&cache, &node_selector);
            check_pod_index(&cache, &selectors[query], &placed);
            check_terms(&cache, &probe, &placed);
            check_memos(&cache, &memos, query as i64);
        }
    }
}
