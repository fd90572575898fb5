//! The supervisor of a Deployment's canaries, in a model of a cluster.

mod cluster;

use std::collections::BTreeSet;

use lodesman_release::{
    Percent,
    canary::{
        CanaryState, Gate, Phase,
        RequestKind::{self, Promote, Retry, RollBack},
        UnreadableState,
    },
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use self::cluster::Cluster;
use crate::world::assert_mentions;

const MANUAL: (&str, &str) = ("-promote", "manual");

/// A cluster in which the release of `image` has reached `phase`.
fn reach(annotations: &[(&str, &str)], image: &str, phase: Phase) -> Cluster {
    let mut cluster = Cluster::new(annotations);
    cluster.deploy(image).until(phase);
    cluster
}

fn percent(cluster: &Cluster) -> Option<Percent> {
    cluster.share().map(|share| share.percent)
}

#[test]
fn a_first_deployment_is_not_held_and_becomes_the_stable_revision() {
    let cluster = Cluster::new(&[]);
    assert_eq!((&*cluster.census(), cluster.phase()), ("4 one", None));
    assert!(cluster.supervisor.state.has_passed("one"));
    assert_eq!((cluster.supervisor.pause(), &cluster.events), (None, &Vec::new()));
}

#[test]
fn a_good_image_walks_its_steps_while_the_old_pods_stay() {
    let mut cluster = reach(&[], "two", Phase::Judging);
    let mut shares = Vec::new();
    while let Some(share) = percent(&cluster) {
        assert_eq!(cluster.census(), "4 one, 2 two held");
        shares.push(share);
        cluster.run(1);
    }
    assert_eq!(shares, [5, 25, 50].map(|share| [Percent::whole(share); 5]).concat());
    assert_eq!((&*cluster.run(3).census(), cluster.phase()), ("4 two", Some(Phase::Passed)));
    // The revision before has passed too, so a return to it is not held.
    assert_eq!(cluster.deploy("one").run(2).census(), "4 one");
    assert_eq!(cluster.count_events("CanaryStarted"), 1);
}

#[test]
fn a_bad_image_stays_held_until_an_undo_and_is_held_again_if_it_returns() {
    let mut cluster = reach(&[], "bad", Phase::Failed);
    assert_mentions(&cluster.events, "CanaryFailed web-bad: failed in step 1 at 5%");
    assert_mentions(&cluster.events, "rollout undo deployment/web -n shop --to-revision=1");
    assert_eq!(percent(&cluster), None);
    assert_eq!(cluster.run(100).census(), "4 one, 2 bad held");
    assert_eq!(cluster.deploy("one").census(), "4 one");
    assert_mentions(cluster.events.last(), "CanaryWithdrawn web-bad: reverted to web-one");
    assert_eq!((cluster.phase(), &cluster.supervisor.share), (Some(Phase::Failed), &None));
    assert_eq!(cluster.deploy("bad").census(), "4 one, 2 bad held");
}

#[test]
fn a_third_image_starts_from_the_first_step_against_the_stable_revision() {
    for (second, ending) in [("two", Phase::Withdrawn), ("bad", Phase::Failed)] {
        let mut cluster = reach(&[], second, Phase::Judging);
        cluster.run(7).deploy("three");
        let share = cluster.share().unwrap();
        assert_eq!((&*share.revision, &*share.stable), ("three", "one"));
        assert_eq!(share.percent, Percent::whole(5));
        cluster.until(Phase::Passed);
        assert_eq!(cluster.supervisor.state.history[0].phase, ending);
        assert!(!cluster.supervisor.state.has_passed(second));
    }
}

#[test]
fn a_bad_annotation_holds_the_pods_without_traffic_until_it_is_mended() {
    let mut cluster = reach(&[("", "50,5")], "two", Phase::Blocked);
    let events = cluster.events.clone();
    assert_mentions(&events, "CanaryInvalid web-two: stays held");
    assert_eq!((&*cluster.run(100).census(), percent(&cluster)), ("4 one, 2 two held", None));
    assert_eq!(cluster.events, events);
    cluster.annotate("", "5,50");
    assert!(cluster.until(Phase::Passed) >= 8);
    assert_eq!(cluster.supervisor.state.findings, [""; 0]);
}

#[test]
fn a_manual_release_waits_past_its_deadline_even_without_requests() {
    for requests in [200, 0] {
        let mut cluster = Cluster::new(&[MANUAL]);
        cluster.requests_per_tick = requests;
        cluster.deploy("two").until(Phase::Awaiting);
        assert_eq!(cluster.run(100).census(), "4 one, 2 two held");
        assert_eq!(percent(&cluster), Some(Percent::whole(50)));
        assert_eq!(cluster.count_events("release promote deploy/web -n shop"), 1);
        assert_eq!(cluster.order(Promote).run(3).census(), "4 two");
    }
}

#[test]
fn a_release_that_awaits_its_promotion_is_still_judged() {
    let mut cluster = Cluster::new(&[MANUAL]);
    cluster.requests_per_tick = 0;
    cluster.deploy("bad").until(Phase::Awaiting);
    cluster.run(100).requests_per_tick = 200;
    assert_eq!((cluster.until(Phase::Failed), percent(&cluster)), (1, None));
}

#[test]
fn each_order_is_obeyed_once() {
    let mut cluster = reach(&[], "two", Phase::Judging);
    assert_eq!(cluster.run(7).order(Retry).share().unwrap().percent, Percent::whole(25));
    assert_eq!((cluster.order(RollBack).phase(), percent(&cluster)), (Some(Phase::Failed), None));
    assert_eq!(cluster.order(Retry).share().unwrap().percent, Percent::whole(5));
    cluster.until(Phase::Passed);

    // The request stays on the pods, and must not start a new attempt after each failure.
    cluster.run(3).deploy("bad").until(Phase::Failed);
    cluster.order(Retry).until(Phase::Failed);
    cluster.change_leader();
    assert_eq!(cluster.run(20).count_events("CanaryRetried web-bad"), 1);
    assert_eq!(cluster.order(Promote).run(3).census(), "4 bad");
}

#[test]
fn a_gate_that_someone_opened_counts_as_a_promotion() {
    let mut cluster = reach(&[], "bad", Phase::Failed);
    cluster.pods.last_mut().unwrap().gate = Gate::Open;
    assert_eq!(cluster.run(4).census(), "4 bad");
    assert_eq!(cluster.count_events("promoted by hand"), 1);
}

#[test]
fn an_idle_release_fails_at_its_deadline_unless_it_may_be_promoted() {
    for (when_idle, image, requests, ending) in [
        ("fail", "two", 0, Phase::Failed),
        ("promote", "two", 0, Phase::Passed),
        // A single failed request is too little for a verdict, but the release was not idle.
        ("promote", "bad", 2, Phase::Failed),
    ] {
        let mut cluster = Cluster::new(&[("", "50"), ("-when-idle", when_idle)]);
        cluster.requests_per_tick = requests;
        cluster.deploy(image).run(1).requests_per_tick = 0;
        assert_eq!(cluster.until(ending), 39, "{when_idle} {image}");
    }
}

#[test]
fn a_new_leader_knows_that_a_quiet_release_has_failed_a_request() {
    let mut cluster = Cluster::new(&[("", "50"), ("-when-idle", "promote")]);
    cluster.requests_per_tick = 2;
    cluster.deploy("bad").run(1).requests_per_tick = 0;
    cluster.run(2).change_leader();
    cluster.until(Phase::Failed);
    assert!(cluster.census().contains("4 one"), "{}", cluster.census());
}

#[test]
fn a_new_leader_goes_on_from_the_stored_state_in_every_phase() {
    let carries_on = |mut cluster: Cluster| {
        let seen = |it: &Cluster| (it.phase(), percent(it), it.events.len());
        let before = seen(&cluster);
        cluster.change_leader();
        assert_eq!(seen(cluster.run(1)), before, "{:#?}", cluster.events);
        cluster
    };
    carries_on(reach(&[("", "many")], "two", Phase::Blocked));
    carries_on(reach(&[], "bad", Phase::Failed));
    carries_on(reach(&[], "bad", Phase::Judging)).until(Phase::Failed);
    assert_eq!(carries_on(reach(&[], "two", Phase::Passed)).run(3).census(), "4 two");

    let mut cluster = Cluster::new(&[MANUAL]);
    cluster.is_blind = true;
    cluster.deploy("two").until(Phase::Starting);
    cluster = carries_on(cluster);
    cluster.is_blind = false;
    assert_eq!(percent(cluster.run(8)), Some(Percent::whole(25)));
    cluster = carries_on(cluster);
    cluster.until(Phase::Awaiting);
    cluster = carries_on(cluster);

    // With as many new pods as the Deployment wants, a promotion moves all traffic at once.
    cluster.deployment.replicas = 2;
    cluster.order(Promote);
    assert_eq!((cluster.phase(), percent(&cluster)), (Some(Phase::Promoting), Some(Percent::ALL)));
    carries_on(cluster).until(Phase::Passed);
}

#[test]
fn the_state_of_a_later_version_is_not_guessed_at() {
    let later = CanaryState::parse(r#"{"version": 2, "passed": 7}"#);
    assert!(matches!(later, Err(UnreadableState::Newer(2))), "{later:?}");
    assert!(matches!(CanaryState::parse("{"), Err(UnreadableState::Damaged(_))));
}

#[test]
fn the_share_lapses_while_no_replica_can_be_read() {
    let mut cluster = reach(&[], "two", Phase::Judging);
    cluster.is_blind = true;
    assert_eq!(percent(cluster.run(10)), None);
    cluster.is_blind = false;
    assert_eq!(percent(cluster.run(3)), Some(Percent::whole(5)));
    cluster.is_blind = true;
    cluster.until(Phase::Failed);
    assert_mentions(cluster.events.last(), "the replica proxy cannot be asked: refused");
    assert_eq!(cluster.census(), "4 one, 2 two held");
}

#[test]
fn pods_that_the_webhook_missed_are_reported_once_and_never_said_to_have_passed() {
    let mut cluster = Cluster::new(&[]);
    cluster.has_webhook = false;
    cluster.deploy("two").until(Phase::Skipped);
    assert_eq!(cluster.run(20).census(), "4 two");
    assert_eq!(["CanaryUnjudged", "CanaryPassed"].map(|it| cluster.count_events(it)), [1, 0]);
    cluster.has_webhook = true;
    assert_eq!(&*cluster.deploy("three").share().unwrap().stable, "two");
}

#[test]
fn a_failed_revision_does_not_become_stable_through_a_pod_that_was_not_held() {
    let mut cluster = Cluster::new(&[]);
    cluster.has_webhook = false;
    cluster.deploy("bad").has_webhook = true;
    cluster.until(Phase::Failed);
    assert_eq!(cluster.census(), "2 bad, 2 one, 2 bad held");
    cluster.deploy("three");
    assert!(!cluster.supervisor.state.has_passed("bad"));
}

#[derive(Clone, Debug)]
enum Move {
    Deploy(&'static str),
    Order(RequestKind),
    Annotate((&'static str, &'static str)),
    Wait(u64),
    Traffic(u64),
    Blind(bool),
    NewLeader,
}

fn moves() -> impl Strategy<Value = Move> {
    let annotations =
        vec![("", "5,25,50"), ("", "10"), ("", "wrong"), MANUAL, ("-promote", "auto")];
    prop_oneof![
        3 => select(vec!["one", "two", "three", "bad", "bad2"]).prop_map(Move::Deploy),
        1 => select(vec![Promote, RollBack, Retry]).prop_map(Move::Order),
        1 => select(annotations).prop_map(Move::Annotate),
        4 => (1..50u64).prop_map(Move::Wait),
        1 => select(vec![0, 2, 200]).prop_map(Move::Traffic),
        1 => prop::bool::weighted(0.3).prop_map(Move::Blind),
        1 => Just(Move::NewLeader),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_pod_turns_ready_unless_its_revision_has_passed_or_was_promoted(
        moves in prop::collection::vec(moves(), 1..30),
    ) {
        let mut cluster = Cluster::new(&[]);
        let mut promoted = BTreeSet::from([cluster.image().clone()]);
        for next in moves {
            match next {
                Move::Deploy(image) => _ = cluster.deploy(image),
                Move::Order(kind) => {
                    promoted.extend((kind == Promote).then(|| cluster.image().clone()));
                    cluster.order(kind);
                }
                Move::Annotate((name, value)) => cluster.annotate(name, value),
                Move::Wait(seconds) => _ = cluster.run(seconds),
                Move::Traffic(requests) => cluster.requests_per_tick = requests,
                Move::Blind(is_blind) => cluster.is_blind = is_blind,
                Move::NewLeader => cluster.change_leader(),
            }
            let ready = cluster.pods.iter().filter(|pod| pod.gate != Gate::Shut);
            prop_assert!(ready.clone().count() >= 4);
            for image in ready.map(|pod| &pod.revision).filter(|it| !promoted.contains(*it)) {
                let has_passed = cluster.count_events(&format!("web-{image}: passed, and")) > 0;
                prop_assert!(has_passed && !image.starts_with("bad"), "{:#?}", cluster.events);
            }
        }
    }
}
