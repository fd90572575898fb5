//! `release run` where a release controller carries it out, and the command only follows.

use lodesman_testkit::{Process, Request, cluster, eventually};
use serde_json::{Value, json};

use super::{Stage, WEIGHTS, finish, version};
use crate::support::{INGRESSES, assert_mentions, events_of};

const RUN: &str = "run app new --steps 10,50 --interval 200ms --min-requests 10 --deadline 10m";
const JOBS: &str = "lodesman/runs";

#[test]
fn a_run_outlives_its_command_and_its_controller() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let first = controller(stage).await;
        drop(following(stage, RUN).await);
        let id = job(stage).await["id"].take();

        let mut interrupted = following(stage, RUN).await;
        interrupted.terminate();
        assert_eq!(interrupted.exited().await.code(), Some(3));
        assert_mentions(&interrupted.stdout(), "goes on in the release controller");
        assert_eq!(stage.annotation(WEIGHTS).await, "new: 10, old: 90");

        let mut run = following(stage, &format!("{RUN} -o json")).await;
        let mut waiter = following(stage, "status app --wait").await;
        assert_eq!(job(stage).await["id"], id);
        drop(first);
        let second = controller(stage).await;
        let loads = stage.load().await;
        assert!(run.exited().await.success(), "{}", run.stderr());
        assert!(waiter.exited().await.success(), "{}", waiter.stderr());
        assert_mentions(&run.stderr(), "Resuming an earlier run, at step 1");
        let report: Value = serde_json::from_str(&run.stdout()).unwrap();
        assert_eq!(
            (&report["outcome"], &report["steps"][1]["percent"]),
            (&json!("promoted"), &json!(50.0))
        );
        assert!(finish(loads).await.iter().all(|report| report.failures.is_empty()));
        assert_eq!(stage.answering(&Request::get("/")).await, ["new"]);
        assert_eq!(stage.annotation(JOBS).await, Value::Null);
        // This cluster has no Gateway API, which is nothing to complain of.
        assert!(!second.stderr().contains("routes"), "{}", second.stderr());
    });
}

#[test]
fn a_new_leader_does_not_restart_what_was_rolled_back() {
    Stage::test(async |stage| {
        let new = version("new", |_| (500, 0));
        stage.offer(&new, &[]).await;
        let first = controller(stage).await;
        drop(following(stage, RUN).await);
        let unfinished = stage.annotation(JOBS).await;

        // The run goes on without its job.
        set_jobs(stage, Value::Null).await;
        let loads = stage.load().await;
        eventually("the rollback", async || stage.annotation(WEIGHTS).await == "new: 0, old: 100")
            .await;
        finish(loads).await;

        // This is what a leader leaves behind if it dies just before it writes the ending.
        drop(first);
        set_jobs(stage, unfinished).await;
        let _second = controller(stage).await;
        eventually("the job ends", async || !job(stage).await["ending"].is_null()).await;
        let ending = job(stage).await["ending"].take();
        assert_mentions(ending["rolledBack"].as_str().unwrap(), "new at 10%");
        let events = events_of(stage.cluster, "app").await;
        assert_eq!(events.iter().filter(|event| event["reason"] == "ReleaseShifted").count(), 1);

        // A person may try the version again, and is told of its failure.
        let mut again = following(stage, RUN).await;
        let loads = stage.load().await;
        assert_eq!(again.exited().await.code(), Some(1));
        assert_mentions(&again.stdout(), "Step 1 of 2 failed");
        assert_mentions(&again.stdout(), "rolled back to old");
        finish(loads).await;
    });
}

/// Starts a controller, and returns once the replicas say that there is one.
pub(super) async fn controller(stage: &Stage<'_>) -> Process {
    let controller = stage.spawn("controller --leader-elect=false");
    for replica in &stage.replicas {
        let address = replica.healthz_address().to_string();
        eventually("the replica knows of the controller", async || {
            let reading = lodesman_release::ask_replica(&address, "/releases/default").await;
            reading.figures.is_ok_and(|figures| figures.has_controller)
        })
        .await;
    }
    controller
}

/// Starts a command, and returns once it shows that the controller's run waits for requests.
async fn following(stage: &Stage<'_>, arguments: &str) -> Process {
    let command = stage.spawn(arguments);
    eventually("the run waits", async || command.stderr().contains("too few requests")).await;
    assert_mentions(&(command.stdout() + &command.stderr()), "the release controller carries out");
    command
}

async fn job(stage: &Stage<'_>) -> Value {
    let jobs = stage.annotation(JOBS).await;
    serde_json::from_str::<Value>(jobs.as_str().unwrap()).unwrap()["new"].take()
}

async fn set_jobs(stage: &Stage<'_>, jobs: Value) {
    let patch = json!({"metadata": {"annotations": {JOBS: jobs}}});
    stage.cluster.api.patch(&format!("{INGRESSES}/app"), &patch).await;
}
