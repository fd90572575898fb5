//! Random histories of claims, volumes, pods and failed binds.

use std::collections::BTreeMap;

use lodesman_objects::Object;
use lodesman_scheduler::Outcome;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[derive(Clone, Debug)]
enum Operation {
    Apply(Change),
    FailBind(String),
}

fn operation() -> impl Strategy<Value = Operation> {
    let pod = || (0..5).prop_map(|index| format!("p{index}"));
    let claim_of = |index: usize| (format!("c{index}"), ["local", "made"][index % 2]);
    let new_pod =
        (pod(), prop::collection::vec(0..4usize, 1..3)).prop_map(move |(name, claims)| {
            let names: Vec<_> = claims.into_iter().map(|index| claim_of(index).0).collect();
            let pod = using(&name, &names.iter().map(String::as_str).collect::<Vec<_>>());
            // Volumes are immutable, so other ones make another pod.
            put(Pod { uid: Some(names.concat().into()), ..pod })
        });
    let new_volume = (0..4usize, prop::sample::select(&["m", "n"]), 1..4u32).prop_map(
        move |(index, host, bytes)| volume_of(claim_of(index).1, &format!("v{index}"), host, bytes),
    );
    prop_oneof![
        4 => new_pod.prop_map(Operation::Apply),
        4 => (0..4usize).prop_map(claim_of).prop_map(|(name, class)| Operation::Apply(claim(&name, class))),
        3 => new_volume.prop_map(Operation::Apply),
        1 => (0..3u32).prop_map(|count| Operation::Apply(limit(count))),
        1 => pod().prop_map(|name| Operation::Apply(delete(&name))),
        2 => pod().prop_map(Operation::FailBind),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_choice_is_made_twice_and_no_unschedulable_pod_would_fit(
        operations in prop::collection::vec(operation(), 1..40),
    ) {
        let (mut cluster, mut pods) = (start([]), BTreeMap::new());
        let mut assumed = BTreeMap::new();
        for operation in operations {
            match operation {
                Operation::Apply(change) => {
                    match &change {
                        Change::Put(Object::Pod(pod)) => _ = pods.insert(pod.key.clone(), pod.clone()),
                        Change::Delete(gone) => _ = (pods.remove(&gone.key), assumed.remove(&gone.key)),
                        Change::Put(_) => {}
                    }
                    cluster.apply(change);
                }
                Operation::FailBind(name) => {
                    let key = Key::new("default", name);
                    if let Some(pod) = assumed.remove(&key).and(pods.get(&key)) {
                        cluster.scheduler.bind_ended(pod, false, cluster.now);
                        cluster.now += Duration::from_secs(10);
                    }
                }
            }
            assumed.retain(|key, uid| pods[key].uid == *uid);
            while let Some(attempt) = cluster.scheduler.schedule_one(cluster.now) {
                if matches!(attempt.outcome, Outcome::Bind { .. }) {
                    assumed.insert(attempt.pod.key.clone(), attempt.pod.uid.clone());
                }
            }

            let (mut choices, mut holders) = (BTreeMap::new(), BTreeMap::new());
            for pod in pods.values() {
                let writes = cluster.scheduler.pre_bind_writes(pod);
                prop_assert_eq!(writes.is_some(), assumed.contains_key(&pod.key));
                if writes.is_none() {
                    let best = cluster.scheduler.explain(pod).unwrap().best;
                    prop_assert!(best.is_empty(), "{} is unschedulable, and fits {:?}", pod.key, best);
                }
                for (_, write) in writes.into_iter().flatten() {
                    let (claim, choice) = match read(&write) {
                        Asked::Provision { claim, node } => (claim, node),
                        Asked::Bind { volume, claim } => {
                            let holder = holders.entry(volume.clone()).or_insert(claim.clone());
                            prop_assert_eq!(&*holder, &claim);
                            (claim, volume)
                        }
                    };
                    prop_assert_eq!(&*choices.entry(claim).or_insert(choice.clone()), &choice);
                }
            }
        }
    }
}
