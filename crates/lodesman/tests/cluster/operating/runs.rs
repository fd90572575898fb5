//! `release run` under load.

use lodesman_testkit::cluster::{self, POD_IP};
use lodesman_testkit::{Backend, Lodesman, Process, Request, eventually};

use super::{Stage, WEIGHTS, finish, replica, version};
use crate::support::{assert_mentions, events_of};

const RUN: &str = "run app new --steps 10,50,100 --interval 500ms --min-requests 10 --deadline 1m";

#[test]
fn a_healthy_version_is_promoted_with_no_failed_request() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let loads = stage.load().await;
        assert_mentions(&stage.release(RUN).await.success(), "Step 3 of 3 passed");
        assert_eq!(stage.answering(&Request::get("/")).await, ["new"]);
        for report in finish(loads).await {
            assert!(report.failures.is_empty() && report.served.len() == 2, "{report:?}");
        }
        let events = events_of(stage.cluster, "app").await;
        let count = |reason| events.iter().filter(|event| event["reason"] == reason).count();
        assert_eq!((count("ReleaseShifted"), count("ReleasePromoted")), (3, 1));
        for again in [RUN, &format!("{RUN} --dry-run")] {
            assert_mentions(&stage.release(again).await.success(), "nothing to release");
        }
    });
}

#[test]
fn a_bad_version_is_rolled_back_in_the_first_step() {
    Stage::test(async |stage| {
        let pages = cluster::echo("pages");
        stage.deploy(&pages).await;
        let probes = pages.requests();
        let hidden = [("custom-http-errors", "500"), ("default-backend", "pages")];
        let hanging_up = Backend::named("new").on(POD_IP).script(async |_| {});
        for (new, annotations, evidence) in [
            (version("new", |_| (500, 0)), &[][..], "requests failed (100%)"),
            (version("new", |_| (500, 0)), &hidden, "requests failed (100%)"),
            (hanging_up, &[], "requests failed (100%)"),
            (version("new", |_| (200, 400)), &[], "the limit is 300ms"),
        ] {
            stage.offer(&new, annotations).await;
            let loads = stage.load().await;
            // The interval is far longer than a test may take: the rollback comes at once.
            let run = stage.release("run app new --interval 10m --max-p99 300ms").await;
            assert_eq!(run.status.code(), Some(1), "{run:?}");
            assert_mentions(&run.stdout, "Step 1 of 4 failed");
            assert_mentions(&run.stdout, evidence);
            assert_eq!(stage.answering(&Request::get("/")).await, ["old"]);
            finish(loads).await;
        }
        assert!(pages.requests() > probes);
        let events = events_of(stage.cluster, "app").await;
        let warnings = events
            .iter()
            .filter(|event| event["reason"] == "ReleaseRolledBack" && event["type"] == "Warning");
        assert_eq!(
            warnings
                .filter(|event| event["message"].as_str().unwrap().contains("new at 5%"))
                .count(),
            4
        );
    });
}

#[test]
fn without_traffic_it_waits_and_then_rolls_back() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let run = stage.release("run app new --interval 200ms --deadline 2s").await;
        assert_mentions(&run.stdout, "no verdict within 2s");
        assert_mentions(&run.failure(), "traffic is too thin for a verdict");
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 0, old: 100");
    });
}

#[test]
fn a_killed_run_resumes_and_an_edit_stops_one() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let run = watched(stage, "--steps 10,50,100 --min-requests 10").await;
        // Just enough for the first step, so the second lasts until the kill.
        for replica in &stage.replicas {
            send_to_new(replica, 5).await;
        }
        eventually("the second step", async || run.stdout().contains("new 50%")).await;
        drop(run);
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 50, old: 50");
        let rehearsal = stage.release(&format!("{RUN} --dry-run")).await.success();
        assert_mentions(&rehearsal, "default/app: new 50%, old 50%");
        let loads = stage.load().await;
        let resumed = stage.release(RUN).await.success();
        assert_mentions(&resumed, "Resuming an earlier run, at step 2");
        assert!(!resumed.contains("new 10%") && resumed.contains("promoted new"), "{resumed}");
        assert!(finish(loads).await.iter().all(|report| report.failures.is_empty()));

        let mut run = stage.spawn("run app old --interval 10m");
        eventually("the first step", async || run.stdout().contains("old 5%, new 95%")).await;
        stage
            .cluster
            .kubectl(&[
                "annotate",
                "--overwrite",
                "ingress/app",
                &format!("{WEIGHTS}=new: 7, old: 3"),
            ])
            .await;
        assert_eq!(run.exited().await.code(), Some(3));
        assert_mentions(&run.stderr(), "someone else has edited");
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 7, old: 3");
    });
}

#[test]
fn a_replica_may_restart_in_the_middle() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let mut run = watched(stage, "--steps 100 --min-requests 60").await;
        send_to_new(&stage.replicas[0], 40).await;
        drop(stage.replicas.pop());
        eventually("the run misses the replica", async || {
            run.stderr().contains("default/controller-1 cannot be asked")
        })
        .await;
        stage.replicas.push(replica(stage.cluster, 1).await);
        // The first replica's requests are too few; the restarted one's must count from its start.
        send_to_new(&stage.replicas[1], 20).await;
        assert!(run.exited().await.success(), "{}", run.stdout());
    });
}

/// Starts a run, and returns once every replica follows its first step and it waits for requests.
pub(super) async fn watched(stage: &Stage<'_>, flags: &str) -> Process {
    let run = stage.spawn(&format!("run app new --interval 200ms --deadline 10m {flags}"));
    eventually("the run waits", async || run.stderr().contains("too few requests")).await;
    run
}

/// Counts answers, not requests, as an earlier run may have left the deck part-dealt.
async fn send_to_new(replica: &Lodesman, answers: usize) {
    let mut client = replica.client().await;
    let mut answered = 0;
    for _ in 0..100 {
        let reply = client.send(&Request::get("/")).await;
        assert_eq!(reply.status, 200);
        answered += usize::from(reply.outcome() == "new");
        if answered == answers {
            return;
        }
    }
    panic!("new answered {answered} of 100 requests, not {answers}");
}
