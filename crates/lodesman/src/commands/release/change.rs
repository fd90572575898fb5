//! `lodesman release shift`, `promote`, `rollback` and `retry`. For an Ingress or a route, each
//! makes one change, prints it, and waits until the replicas have applied it. Orders for a
//! Deployment are passed on to `deployment`.

use std::process::ExitCode;

use anyhow::Error;
use clap::{Args, error::ErrorKind};
use lodesman_objects::{Name, printable};
use lodesman_release::{Document, Order, Percent, Plan, Weight, canary::RequestKind};
use serde_json::json;

use super::{Target, WriteFlags, deployment, parse_target};
use crate::output::{self, BOLD, DIM, Format, GREEN, RED};

/// Set Services' shares of all traffic; the stable Service gets the rest
#[derive(Args)]
#[command(mut_arg("target", |it| it.index(1).value_name("INGRESS").help("An Ingress's name, httproute/NAME or grpcroute/NAME")))]
#[command(after_help = "Examples:\n  lodesman release shift shop v2=10\n  \
                        lodesman release shift shop v2=0.5 v3=5 --dry-run\n  \
                        lodesman release shift httproute/shop v2=10")]
pub struct Shift {
    #[command(flatten)]
    change: Change,

    /// A Service and its share, such as v2=10 or v2=0.5
    #[arg(required = true, value_name = "SERVICE=PERCENT", value_parser = parse_share)]
    #[arg(index = 2, help_heading = None)]
    shares: Vec<(Name, Percent)>,
}

/// Let a Deployment's new revision roll out, or send all traffic of an Ingress or route to one Service
#[derive(Args)]
#[command(
    after_help = "Examples:\n  lodesman release promote deploy/shop\n  lodesman release promote shop v2"
)]
pub struct Promote {
    #[command(flatten)]
    change: Change,

    /// For an Ingress or route, the Service that gets all traffic; an Ingress's match rules are removed
    #[arg(help_heading = None)]
    service: Option<String>,
}

/// Send all traffic back to the stable version; after a Service's promotion, to the previous one
#[derive(Args)]
#[command(
    after_help = "Examples:\n  lodesman release rollback deploy/shop\n  lodesman release rollback shop\n  \
                        lodesman release rollback shop --to v1"
)]
pub struct Rollback {
    #[command(flatten)]
    change: Change,

    /// The Service to go back to [default: the one in the release's record, or else inferred from
    /// the weights and rules]
    #[arg(long, value_name = "SERVICE", help_heading = None)]
    to: Option<String>,
}

/// Try a Deployment's failed revision again, from the first step
#[derive(Args)]
#[command(mut_arg("target", |it| it.value_name("deploy/NAME").help("The Deployment")))]
#[command(mut_arg("force", |it| it.hide(true)))]
#[command(after_help = "Examples:\n  lodesman release retry deploy/shop")]
pub struct Retry {
    #[command(flatten)]
    change: Change,
}

#[derive(Args)]
struct Change {
    /// An Ingress's name, httproute/NAME, grpcroute/NAME or deploy/NAME
    #[arg(value_parser = parse_target)]
    target: Target,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    flags: WriteFlags,
}

impl Shift {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match &self.change.target {
            Target::Document(name) => self.change.make(name, Order::Shift(self.shares)).await,
            Target::Deployment(_) => misuse(
                "shift takes an Ingress or a route; a Deployment's shares are in its annotation lodesman/canary",
            ),
        }
    }
}

impl Promote {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { change, service } = self;
        match (&change.target, service) {
            (Target::Document(name), Some(service)) => {
                change.make(name, Order::Promote(service.into())).await
            }
            (Target::Document(name), None) => misuse(&format!(
                "name the <SERVICE> of the {} that gets all traffic, or write deploy/{} for a Deployment",
                Document::title(name),
                Document::identify(name).1,
            )),
            (Target::Deployment(name), None) => change.order(name, RequestKind::Promote).await,
            (Target::Deployment(_), Some(_)) => {
                misuse("a Deployment's current revision is promoted, so name no Service")
            }
        }
    }
}

impl Rollback {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { change, to } = self;
        match (&change.target, to) {
            (Target::Document(name), to) => {
                change.make(name, Order::Rollback(to.map(Name::from))).await
            }
            (Target::Deployment(name), None) => change.order(name, RequestKind::RollBack).await,
            (Target::Deployment(_), Some(_)) => misuse(
                "--to is for an Ingress or a route; for a Deployment, use kubectl rollout undo --to-revision",
            ),
        }
    }
}

impl Retry {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match &self.change.target {
            Target::Deployment(name) => self.change.order(name, RequestKind::Retry).await,
            Target::Document(_) => misuse(
                "retry takes deploy/NAME; for an Ingress or a route, use `lodesman release run` again",
            ),
        }
    }
}

/// Reports arguments that do not go together, with the exit status of any other usage error.
fn misuse(message: &str) -> anyhow::Result<ExitCode> {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}

impl Change {
    async fn order(&self, name: &str, kind: RequestKind) -> anyhow::Result<ExitCode> {
        deployment::order(name, kind, &self.flags, self.output).await
    }

    async fn make(&self, ingress: &str, order: Order) -> anyhow::Result<ExitCode> {
        let (site, is_dry_run) = (self.flags.site.open().await?, self.flags.dry_run);
        let operator = self.flags.operator(&site, ingress);
        let plan =
            if is_dry_run { operator.rehearse(&order).await } else { operator.write(&order).await };
        let plan = plan.map_err(Error::msg)?;
        plan.warnings.iter().for_each(|warning| output::warning(warning));
        if let Format::Text = self.output {
            output::print(&describe(&plan, is_dry_run))?;
        }
        let confirmed = if is_dry_run { None } else { Some(operator.confirm(&plan).await) };
        let replicas = confirmed.clone().and_then(Result::ok);
        match (self.output, replicas) {
            (Format::Json, _) => {
                output::print_json(
                    &json!({ "change": plan, "isWritten": !is_dry_run, "replicasApplied": replicas }),
                )?;
            }
            (Format::Text, Some(count @ 1..)) => {
                output::print(&format!("Applied by {}.\n", output::count(count, "replica")))?
            }
            (Format::Text, _) => {}
        }
        if confirmed.transpose().map_err(|failure| Error::msg(failure.cause))? == Some(0) {
            output::warning(
                "no replica was found, so none has confirmed the change; name them with --replica",
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub(super) fn describe(plan: &Plan, is_dry_run: bool) -> String {
    let mut text =
        format!("{BOLD}{}{BOLD:#}: {}\n", plan.result.full_label(), printable(&plan.summary));
    let weights = |weights: &[Weight]| {
        let entries = weights.iter().map(|it| format!("{}: {}", it.service, it.weight));
        Some(Name::from(entries.collect::<Vec<_>>().join(", ")))
    };
    let annotations =
        plan.edits.iter().map(|it| (&*it.annotation, it.before.clone(), it.after.clone()));
    let rules =
        plan.rule_edits.iter().map(|it| (&*it.rule, weights(&it.before), weights(&it.after)));
    for (place, before, after) in annotations.chain(rules) {
        text += &format!("  {DIM}{}{DIM:#}\n", printable(place));
        for (sign, style, value) in [('-', RED, before), ('+', GREEN, after)] {
            let lines = value.iter().flat_map(|value| value.lines());
            text.extend(
                lines.map(|line| format!("  {style}{sign} {}{style:#}\n", printable(line))),
            );
        }
    }
    text += &remarks(plan, "");
    if is_dry_run {
        text += "This was a dry run: nothing was written.\n";
    }
    text
}

pub(super) fn remarks(plan: &Plan, indent: &str) -> String {
    let rules = plan
        .removed_rules
        .iter()
        .map(|rule| format!("{indent}Removed the rule {}\n", printable(rule)));
    rules
        .chain(plan.notes.iter().map(|note| format!("{indent}Note: {}\n", printable(note))))
        .collect()
}

fn parse_share(text: &str) -> Result<(Name, Percent), String> {
    let (service, share) = text.split_once('=').ok_or("expected SERVICE=PERCENT, such as v2=10")?;
    Ok((service.into(), share.parse()?))
}
