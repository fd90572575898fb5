//! Whole runs on a paused clock: what they write, when they refuse, and how they end.

use std::time::Duration;

use lodesman_objects::Key;
use lodesman_release::{Ending, Limits, Monitor, Percent, Pod};

use crate::{
    scripted::{Outcome, Scripted, Stage},
    world::{World, assert_mentions, pod},
};

fn pair() -> World {
    World::new(&["/ old new"], &[])
}

fn running(image: &str) -> World {
    let mut world = pair();
    world.running.insert("new", vec![pod("new-1", image)]);
    world
}

fn stuck(image: &str) -> Pod {
    Pod { why_unready: Some("ImagePullBackOff".into()), ..pod("new-2", image) }
}

async fn run(world: World, script: impl Fn(&mut Stage, u64)) -> Outcome {
    run_with(Limits::default(), world, script).await
}

async fn run_with(limits: Limits, world: World, script: impl Fn(&mut Stage, u64)) -> Outcome {
    let site = Scripted::new(world, script);
    let mut run = site.run("new");
    run.terms.limits = limits;
    site.walk(run).await
}

/// The world as a run leaves it that is killed at 50%.
async fn killed_at_half(world: World) -> World {
    let site = Scripted::new(world, |stage: &mut Stage, _| stage.serve());
    let walking = tokio::time::timeout(Duration::from_secs(90), site.walk(site.run("new")));
    assert!(walking.await.is_err());
    site.stage.into_inner().world
}

#[tokio::test(start_paused = true)]
async fn a_sound_version_takes_each_step_for_its_interval_and_is_promoted() {
    let Outcome { ending, writes, seconds, remarks, .. } =
        run(pair(), |stage, _| stage.serve()).await;
    assert_eq!((ending, seconds, remarks), (Ending::Promoted, 120, vec![]));
    assert_eq!(writes, ["5", "50", "100"]);
}

#[tokio::test(start_paused = true)]
async fn clear_harm_is_rolled_back_at_once_and_the_record_keeps_the_evidence() {
    type Spoil = fn(&mut Stage);
    let limits = Limits { max_p99: Some(Duration::from_millis(500)), ..Limits::default() };
    let harms: [(Spoil, &str); 4] = [
        (
            |stage| stage.tally("new").errors += 10,
            "10 of 10 requests failed (100%), against 0 of 10 (0%) on old",
        ),
        (
            |stage| stage.tally("new").client_errors += 10,
            "on app.test/, 10 of 10 requests got a 4xx",
        ),
        (|stage| stage.answer("new", 5, 550), "and the limit is 500ms"),
        (|stage| _ = stage.world.pods.insert("new", 0), "no ready endpoint"),
    ];
    for (spoil, evidence) in harms {
        let outcome = run_with(limits, pair(), |stage, second| {
            stage.serve();
            (second > 0).then(|| spoil(stage));
        })
        .await;
        assert!(matches!(outcome.ending, Ending::RolledBack(_)), "{:?}", outcome.ending);
        assert_mentions(outcome.ending, evidence);
        assert_mentions(outcome.world.annotation("lodesman/release"), evidence);
        assert_eq!((outcome.writes, outcome.seconds), (vec!["5".into(), "0".into()], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn clients_that_leave_and_containers_that_restart_count_against_it() {
    let leaving = run(pair(), |stage, _| {
        stage.serve();
        stage.tally("new").abandoned += 5;
    });
    assert_mentions(leaving.await.ending, "clients left before any answer");
    let restarting = run(running("shop:2"), |stage, second| {
        stage.serve();
        stage.world.running.get_mut("new").unwrap()[0].restarts = 7 + second / 10;
    });
    let Outcome { ending, seconds, .. } = restarting.await;
    assert_mentions(ending, "restarted 3 times");
    assert_eq!(seconds, 30);
}

#[tokio::test(start_paused = true)]
async fn it_stops_instead_of_rolling_back_to_a_worse_version() {
    let failing = |of_ten| {
        move |stage: &mut Stage, _| {
            stage.serve();
            stage.tally("old").errors += 10;
            stage.tally("new").errors += of_ten;
        }
    };
    let limited = Limits { max_error_rate: Some(0.01), ..Limits::default() };
    for (limits, of_ten, cause) in
        [(limited, 1, "the limit on errors is 1%"), (Limits::default(), 6, "never promoted")]
    {
        let Outcome { ending, writes, .. } = run_with(limits, pair(), failing(of_ten)).await;
        assert!(matches!(&ending, Ending::Stopped(why) if why.contains("old is clearly worse")));
        assert_mentions(ending, cause);
        assert_eq!(writes, ["5", "5"]);
    }
    let equal = run(pair(), failing(10)).await;
    assert!(matches!(equal.ending, Ending::RolledBack(_)), "{:?}", equal.ending);
}

#[tokio::test(start_paused = true)]
async fn thin_traffic_is_announced_in_the_first_interval_and_never_promoted() {
    let trickle = |stage: &mut Stage, second| stage.answer("new", u64::from(second % 10 == 1), 1);
    let Outcome { ending, writes, seconds, remarks, .. } = run(pair(), trickle).await;
    assert_mentions(ending, "too few requests: 66 of the 100");
    assert_eq!((writes, seconds), (vec!["5".into(), "50".into(), "0".into()], 660));
    assert!(matches!(&remarks[..], [(..60, text)] if text.contains("too thin")), "{remarks:?}");

    let each_step = Limits { min_requests: Some(20), ..Limits::default() };
    let Outcome { ending, seconds, .. } = run_with(each_step, pair(), trickle).await;
    assert_eq!((ending, seconds), (Ending::Promoted, 391));
}

#[tokio::test(start_paused = true)]
async fn it_moves_no_traffic_that_it_could_not_judge() {
    type Blind = fn(&mut Stage, u64);
    let causes: [(Blind, &str); 2] = [
        (|stage, _| stage.is_reachable = false, "the replica one cannot be asked"),
        (|stage, _| stage.edition = 0, "upgrade the controller first"),
    ];
    for (script, cause) in causes {
        let Outcome { ending, writes, .. } = run(pair(), script).await;
        assert!(matches!(&ending, Ending::Refused(why) if why.contains(cause)), "{ending:?}");
        assert!(writes.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn it_never_promotes_blind() {
    let silent = run(pair(), |stage, second| {
        stage.serve();
        stage.is_reachable = second < 50;
    });
    let Outcome { ending, writes, .. } = silent.await;
    assert!(matches!(&ending, Ending::RolledBack(why) if why.contains("cannot be asked")));
    assert_eq!(writes, ["5", "0"]);

    let deaf = run(pair(), |stage, _| {
        stage.serve();
        stage.applied = Some("0".into());
    });
    let Outcome { ending, writes, .. } = deaf.await;
    assert_mentions(ending, "the replica one has not applied the change");
    assert_eq!(writes, ["5", "0"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollout_is_waited_for_and_an_older_image_is_never_promoted() {
    let with_stuck_pod = |from: u64, until: u64| {
        move |stage: &mut Stage, second| {
            stage.serve();
            let pods = match second {
                _ if second < from => vec![pod("new-1", "shop:1")],
                _ if second < until => vec![pod("new-1", "shop:1"), stuck("shop:3")],
                _ => vec![pod("new-2", "shop:3")],
            };
            stage.world.running.insert("new", pods);
        }
    };
    let Outcome { ending, writes, seconds, .. } = run(pair(), with_stuck_pod(0, 9999)).await;
    assert!(matches!(&ending, Ending::Refused(why) if why.contains("ImagePullBackOff")));
    assert_eq!((writes.len(), seconds), (0, 600));

    let Outcome { ending, seconds, world, .. } = run(pair(), with_stuck_pod(0, 30)).await;
    assert_eq!((ending, seconds), (Ending::Promoted, 150));
    assert_mentions(world.annotation("lodesman/release"), "shop:3");

    for (until, evidence) in [(9999, "ImagePullBackOff"), (40, "its pods changed during the run")] {
        let Outcome { ending, writes, .. } = run(pair(), with_stuck_pod(20, until)).await;
        assert_mentions(ending, evidence);
        assert_eq!(writes, ["5", "0"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_killed_run_resumes_only_with_the_same_build() {
    let mut world = killed_at_half(running("shop:2")).await;
    let scaled = vec![pod("new-7", "shop:2"), pod("new-8", "shop:2"), stuck("shop:2")];
    world.running.insert("new", scaled);
    assert_eq!(run(world.clone(), |stage, _| stage.serve()).await.writes, ["50", "100"]);

    let mut restarted = pod("new-9", "shop:2");
    restarted.build.template = Some("def".into());
    for other in [pod("new-9", "shop:3"), restarted] {
        world.running.insert("new", vec![other]);
        let Outcome { writes, remarks, .. } = run(world.clone(), |stage, _| stage.serve()).await;
        assert_eq!(writes, ["0", "5", "50", "100"]);
        assert_mentions(remarks, "starts from the first step");
    }
}

/// Users have this text in their clusters. It names no build, so the pods' ages decide.
#[tokio::test(start_paused = true)]
async fn a_run_under_way_in_the_first_form_of_the_record_resumes() {
    let stored = r#"{"version":1,"revision":"1f","seal":"b1862ab0","releases":[{"from":["old"],"to":["new"],"phase":"shifting"}],"run":{"service":"new","share":"50%"},"marks":[{"at":"2026-01-02T03:04:05Z","what":"new 50%"}]}"#;
    let mut world = running("shop:2");
    world.annotate("service-weight", "new: 50, old: 50");
    world.annotate("lodesman/release", stored);
    let outcome = run(world.clone(), |stage, _| stage.serve()).await;
    assert_eq!(outcome.writes, ["50", "100"]);
    assert_mentions(outcome.world.annotation("lodesman/release"), "2026-01-02T03:04:05Z");

    world.running.get_mut("new").unwrap()[0].created = "2026-01-03T00:00:00Z".parse().ok();
    assert_eq!(run(world, |stage, _| stage.serve()).await.writes, ["0", "5", "50", "100"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_to_release_is_a_success_only_with_the_pods_that_were_promoted() {
    let mut world = run(running("shop:2"), |stage, _| stage.serve()).await.world;
    world.running.insert("new", vec![pod("new-5", "shop:2"), pod("new-6", "shop:2")]);
    assert_eq!(run(world.clone(), |_, _| ()).await.ending, Ending::AlreadyPromoted);
    world.running.insert("new", vec![pod("new-7", "shop:3")]);
    let ending = run(world.clone(), |_, _| ()).await.ending;
    assert!(matches!(&ending, Ending::Refused(why) if why.contains("shop:3")), "{ending:?}");
    world.after(&["promote new"]);
    assert_eq!(run(world, |_, _| ()).await.ending, Ending::AlreadyPromoted);
}

#[tokio::test(start_paused = true)]
async fn an_interruption_rolls_back() {
    let interrupted = run(pair(), |stage, second| {
        stage.serve();
        (second == 70).then(|| stage.interrupt.cancel());
    });
    let Outcome { ending, writes, .. } = interrupted.await;
    assert!(matches!(&ending, Ending::RolledBack(why) if why.contains("interrupted")));
    assert_eq!(writes, ["5", "50", "0"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_promotion_it_ends_at_the_last_step() {
    let site = Scripted::new(pair(), |stage: &mut Stage, _| stage.serve());
    let mut run = site.run("new");
    run.promotes = false;
    let Outcome { ending, mut world, .. } = site.walk(run).await;
    assert_eq!((ending, world.weights()), (Ending::Passed, "new: 50, old: 50"));
    assert_eq!(world.after(&["promote new", "rollback"]), "new: 0, old: 100");
}

#[tokio::test(start_paused = true)]
async fn a_single_step_of_100_is_compared_with_what_the_stable_version_did_before() {
    for (errors_before, is_promoted) in [(0, false), (1000, true)] {
        let site = Scripted::new(pair(), |stage: &mut Stage, second| {
            if second == 0 {
                stage.answer("old", 10_000, 1);
                stage.tally("old").errors = errors_before;
            }
            stage.answer("new", 10, 1);
            stage.tally("new").errors += 1;
        });
        let mut run = site.run("new");
        run.terms.steps = vec![Percent::ALL];
        assert_eq!(site.walk(run).await.ending == Ending::Promoted, is_promoted);
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_edit_to_its_own_routes_stops_it() {
    let (stopped, refused) = (Some(true), Some(false));
    for (annotation, value, is_left_live) in [
        ("service-weight", "new: 1, old: 1", stopped),
        ("service-weight", "new: 0, old: 1", refused),
        ("service-match", r#"new: header("x", "1")"#, stopped),
        ("service-weight", "old: 19, new: 1\na: 7, b: 1", None),
        ("service-match", r#"b: header("x", "1")"#, None),
        ("proxy-body-size", "8m", None),
        ("example.com/note", "hello", None),
    ] {
        let edited = run(World::new(&["/ old new", "/api a b"], &[]), |stage, second| {
            stage.serve();
            (second == 30).then(|| stage.world.annotate(annotation, value));
        });
        let seen = match edited.await.ending {
            Ending::Promoted => None,
            Ending::Stopped(why) if why.contains("someone else") => stopped,
            Ending::Refused(why) if why.contains("someone else") => refused,
            other => panic!("{value}: {other:?}"),
        };
        assert_eq!(seen, is_left_live, "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn two_releases_on_one_ingress_run_side_by_side() {
    let world = World::new(&["/ old new", "/api a b"], &[]);
    let site = Scripted::new(world, |stage: &mut Stage, second| {
        stage.serve();
        stage.answer("a", 10, 1);
        stage.answer("b", 10, 1);
        stage.tally("b").errors += if second > 80 { 10 } else { 0 };
    });
    let (good, bad) = tokio::join!(site.walk(site.run("new")), site.walk(site.run("b")));
    assert!(matches!(bad.ending, Ending::RolledBack(_)), "{:?}", bad.ending);
    assert_eq!(good.ending, Ending::Promoted);
    assert_eq!(good.world.weights(), "a: 100, b: 0\nnew: 100, old: 0");
}

#[tokio::test(start_paused = true)]
async fn a_promotion_names_what_still_leads_to_the_retired_service() {
    let mut world = pair();
    for (name, route, weights) in [("admin", "/ old", ""), ("done", "/ old new", "old: 0, new: 1")]
    {
        let mut neighbour = World::new(&[route], &[("service-weight", weights)]).ingress;
        neighbour.key = Key::new("default", name);
        world.neighbours.push(neighbour);
    }
    let remarks = run(world, |stage, _| stage.serve()).await.remarks;
    let expected = "the Ingress default/admin still leads to old";
    assert!(matches!(&remarks[..], [(_, text)] if text.contains(expected)), "{remarks:?}");
}

#[tokio::test(start_paused = true)]
async fn its_own_write_whose_answer_was_lost_does_not_stop_it() {
    let unanswered = run(pair(), |stage, second| {
        stage.serve();
        stage.lost_answers += usize::from(second == 30);
    });
    let Outcome { ending, writes, .. } = unanswered.await;
    assert_eq!(ending, Ending::Promoted);
    assert_eq!(writes, ["5", "50", "50", "100"]);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_roll_back_to_a_service_without_endpoints() {
    let stranded = run(pair(), |stage, second| {
        stage.serve();
        stage.tally("new").errors += 10;
        stage.world.pods.insert("old", u8::from(second == 0));
    });
    let Outcome { ending, writes, .. } = stranded.await;
    assert!(matches!(&ending, Ending::Stopped(why) if why.contains("cannot roll back")));
    assert_eq!(writes, ["5"]);
}

#[tokio::test(start_paused = true)]
async fn status_warns_that_weights_with_a_typo_are_not_those_in_force() {
    let world = World::new(&["/ old new"], &[("service-weight", "old 5, new")]);
    let site = Scripted::new(world, |_: &mut Stage, _| ());
    let status = Monitor::new(&site, Duration::from_secs(2)).look(None).await.unwrap();
    assert_mentions(&status.releases[0].warnings, "`service-weight` has a broken entry");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_interrupted_while_it_waits_for_a_rollout_ends_and_writes_nothing() {
    let mut world = running("shop:1");
    world.running.get_mut("new").unwrap().push(stuck("shop:2"));
    let site = Scripted::new(world, |stage: &mut Stage, _| stage.serve());
    let run = site.run("new");
    let interrupt = run.interrupt.clone();
    let interrupting = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        interrupt.cancel();
    };
    let (Outcome { ending, writes, .. }, ()) = tokio::join!(site.walk(run), interrupting);
    let cause = "the run was interrupted before it moved any traffic";
    assert_eq!((ending, writes.len()), (Ending::Refused(cause.into()), 0));
}
