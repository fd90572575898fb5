//! The demo's second part: a release by hand. It edits the Ingress four times (a cookie rule, a
//! 20/80 split, the cut-over and a rollback), and measures the traffic after each edit.

use anyhow::ensure;
use lodesman_demo::{Sandbox, VERSIONS, count_answers};
use lodesman_ingress::Event;

use super::pause;
use crate::output::{self, BLUE, BOLD, DIM, GREEN};

/// The annotations that are left in place for the user to experiment with: a rule and weights
/// together.
pub const FINAL_ANNOTATIONS: &[&str] = &[STAFF_RULE, TWENTY_EIGHTY, "lodesman/match-mode: pin"];

pub const ALL_TO_V1: &str = "nginx.ingress.kubernetes.io/service-weight: 'v1: 100, v2: 0'";

const STAFF_RULE: &str =
    r#"nginx.ingress.kubernetes.io/service-match: 'v2: cookie("ring", "staff")'"#;
const TWENTY_EIGHTY: &str = "nginx.ingress.kubernetes.io/service-weight: 'v2: 20, v1: 80'";

const REQUESTS: usize = 200;
const BAR_WIDTH: usize = 20;

const SCENES: &[Scene] = &[
    Scene {
        title: "Staff first",
        story: "v2 goes live, but only for those who carry a cookie.",
        annotation: STAFF_RULE,
        audiences: &[Audience { cookie: Some("ring=staff"), percent_new: 100 }, everyone(0)],
    },
    Scene {
        title: "Canary, 20/80",
        story: "One request in five. The split is exact, not left to chance.",
        annotation: TWENTY_EIGHTY,
        audiences: &[everyone(20)],
    },
    Scene {
        title: "Cut-over",
        story: "v2 takes everything. v1 keeps running, just in case.",
        annotation: "nginx.ingress.kubernetes.io/service-weight: 'v2: 100, v1: 0'",
        audiences: &[everyone(100)],
    },
    Scene {
        title: "Rollback",
        story: "Going back takes one more edit.",
        annotation: "nginx.ingress.kubernetes.io/service-weight: 'v2: 0, v1: 100'",
        audiences: &[everyone(0)],
    },
];

/// One edit of the Ingress, and the groups of visitors whose traffic is then measured.
struct Scene {
    title: &'static str,
    story: &'static str,
    annotation: &'static str,
    audiences: &'static [Audience],
}

struct Audience {
    cookie: Option<&'static str>,
    /// The share of v2 that the annotation asks for.
    percent_new: usize,
}

const fn everyone(percent_new: usize) -> Audience {
    Audience { cookie: None, percent_new }
}

/// Returns [`Event::Stop`] if a signal cut it short.
pub async fn play(sandbox: &mut Sandbox) -> anyhow::Result<Event> {
    pause().await;
    output::print(&format!(
        "{BOLD}A release, from one Ingress{BOLD:#}\n\
         Two versions of a shop, {BLUE}░ v1{BLUE:#} and {GREEN}█ v2{GREEN:#}, \
         stand behind a proxy at {}.\n\
         Each step edits the Ingress's file, then sends {REQUESTS} real requests for each row.\n",
        sandbox.address()
    ))?;
    let mut sent = 0;
    for (number, Scene { title, story, annotation, audiences }) in (1..).zip(SCENES) {
        pause().await;
        output::print(&format!("\n{BOLD}{number}. {title}{BOLD:#}\n   {story}\n"))?;
        if sandbox.annotate(&[annotation]).await? == Event::Stop {
            return Ok(Event::Stop);
        }
        output::print(&format!(
            "   {DIM}{annotation}{DIM:#}\n\n   {DIM}{:19}{:18}measured{DIM:#}\n",
            "", "configured"
        ))?;
        for audience in *audiences {
            measure(sandbox, audience).await?;
            sent += REQUESTS;
        }
    }
    output::print(&format!("\n{sent} requests, none failed, and the proxy never restarted.\n"))?;
    Ok(Event::Applied)
}

async fn measure(
    sandbox: &Sandbox,
    &Audience { cookie, percent_new }: &Audience,
) -> anyhow::Result<()> {
    let answers = count_answers(sandbox.address(), cookie, REQUESTS).await?;
    let [old, new] = VERSIONS.map(|version| answers.get(version).copied().unwrap_or(0));
    let filled = new * BAR_WIDTH / REQUESTS;
    output::print(&format!(
        "   {:19}{}  {}  {GREEN}{}{GREEN:#}{BLUE}{}{BLUE:#}\n",
        cookie.map_or_else(|| "no cookie".into(), |cookie| format!("cookie {cookie}")),
        split(percent_new, 100 - percent_new),
        split(new * 100 / REQUESTS, old * 100 / REQUESTS),
        "█".repeat(filled),
        "░".repeat(BAR_WIDTH - filled),
    ))?;
    ensure!(
        new * 100 == percent_new * REQUESTS && old + new == REQUESTS,
        "the measured shares differ from the configured ones"
    );
    Ok(())
}

fn split(new: usize, old: usize) -> String {
    let [new, old] = [new, old].map(|percent| format!("{percent}%"));
    format!("{GREEN}v2{GREEN:#} {new:5}{BLUE}v1{BLUE:#} {old:5}")
}
