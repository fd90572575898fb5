//! The demo's first part: an annotated Deployment gets a good image and then a bad one. It prints
//! the Events that `lodesman release controller` would write, and what the visitors got.

use std::collections::HashMap;

use anyhow::{bail, ensure};
use lodesman_demo::{FAILED, Image, REPLICAS, ROUND, Sandbox, Stage};
use lodesman_ingress::Event;
use lodesman_release::canary::{Notice, Phase};
use tokio::time::{MissedTickBehavior, interval};

use super::pause;
use crate::output::{self, BOLD, DIM, GREEN, RED, count};

const STEPS: &str = "5,25,50";
const INTERVAL: &str = "1s";
const FIRST: Image = Image { name: "web:1", hash: "5d8f7", is_faulty: false };
const GOOD: Image = Image { name: "web:2", hash: "7c9b4", is_faulty: false };
const BAD: Image = Image { name: "web:3", hash: "86f6d", is_faulty: true };
/// This is more than three steps can take, if each lasts until its deadline.
const ROUND_LIMIT: usize = 400;
/// The room for an Event's message, on a line of 100 columns.
const MESSAGE_WIDTH: usize = 82;

/// Returns [`Event::Stop`] if a signal cut it short.
pub async fn play(sandbox: &mut Sandbox) -> anyhow::Result<Event> {
    output::print(&format!(
        "{BOLD}A canary, from one annotation{BOLD:#}\n\
         A Deployment of {REPLICAS} pods stands behind a proxy at {}. It has this annotation:\n\n   \
         {BOLD}lodesman/canary: \"{STEPS}\"{BOLD:#}\n\n\
         Kubernetes is simulated, and a step is cut from a minute to {INTERVAL}.\n\
         The proxy, the requests and the verdicts are real.\n",
        sandbox.address()
    ))?;
    let annotations = [("lodesman/canary", STEPS), ("lodesman/canary-interval", INTERVAL)];
    let mut stage = Stage::start(sandbox.server.proxy.clone(), &annotations, FIRST).await?;
    tokio::select! {
        played = release_both(&mut stage) => played.map(|()| Event::Applied),
        stopped = sandbox.until_stopped() => stopped.map(|()| Event::Stop),
    }
}

async fn release_both(stage: &mut Stage) -> anyhow::Result<()> {
    let (outcome, cost) = release(stage, "1. A good image", GOOD).await?;
    ensure!(outcome == Phase::Passed, "the good image did not pass");
    output::print(&format!("\n   All {REPLICAS} pods run {} now. {cost}\n", GOOD.name))?;

    let (outcome, cost) =
        release(stage, "2. A bad image, which fails half its requests", BAD).await?;
    ensure!(outcome == Phase::Failed, "the bad image was not stopped");
    let answers = stage.visit().await?;
    output::print(&format!(
        "\n   {cost} Of the next {}, {} answered {}, as before.\n\n",
        answers.values().sum::<usize>(),
        GOOD.name,
        answers.get(GOOD.name).unwrap_or(&0),
    ))
}

/// Sets the image, and sends requests until it has failed or rolled out. Returns which it was, and
/// a sentence on how the requests fared.
async fn release(stage: &mut Stage, title: &str, image: Image) -> anyhow::Result<(Phase, String)> {
    pause().await;
    output::print(&format!(
        "\n{BOLD}{title}{BOLD:#}\n   {DIM}kubectl set image deployment/web web={}{DIM:#}\n\n",
        image.name
    ))?;
    stage.set_image(image);
    let (mut answers, mut outcome) = (HashMap::<_, usize>::new(), None);
    let mut rounds = interval(ROUND);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for _ in 0..ROUND_LIMIT {
        rounds.tick().await;
        for (answer, times) in stage.visit().await? {
            *answers.entry(answer).or_default() += times;
        }
        let effects = stage.advance().await?;
        effects.notices.iter().try_for_each(show)?;
        outcome = outcome.or(effects.outcomes.first().copied());
        let is_rolled_out = stage.revisions().last().is_some_and(|new| new.ready == REPLICAS);
        let is_alone = stage.revisions().iter().filter(|each| each.desired > 0).count() == 1;
        if let Some(outcome) =
            outcome.filter(|it| *it == Phase::Failed || is_rolled_out && is_alone)
        {
            let sent = count(answers.values().sum(), "request");
            let failed = answers.get(FAILED).map_or_else(|| "none".into(), usize::to_string);
            return Ok((outcome, format!("Of {sent}, {failed} failed.")));
        }
    }
    bail!("the release of {} did not end", image.name)
}

/// Prints an Event's reason, and its message in a column beside that.
fn show(notice: &Notice) -> anyhow::Result<()> {
    let style = match notice.reason {
        "CanaryPassed" => GREEN,
        _ if notice.is_warning() => RED,
        _ => DIM,
    };
    // Each message begins with the revision's name, which the scene's title makes needless.
    let text = notice.message.split_once(": ").map_or(&*notice.message, |(_, text)| text);
    let mut lines: Vec<String> = Vec::new();
    for sentence in text.split_inclusive(". ") {
        let first = lines.len();
        for word in sentence.split_whitespace() {
            match lines[first..].last_mut() {
                Some(line) if line.len() + word.len() < MESSAGE_WIDTH => {
                    *line += &format!(" {word}")
                }
                _ => lines.push(word.into()),
            }
        }
    }
    let message = lines.join(&format!("\n{:18}", ""));
    output::print(&format!("   {style}{:14}{style:#} {message}\n", notice.reason))
}
