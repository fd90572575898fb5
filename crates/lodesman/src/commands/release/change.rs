//! `lodesman release shift`, `promote` and `rollback`. Each makes one change to an Ingress, prints
//! it, and waits until the replicas have applied it.

use std::process::ExitCode;

use anyhow::Error;
use clap::Args;
use lodesman_objects::{Name, printable};
use lodesman_release::{Order, Percent, Plan};
use serde_json::json;

use super::{WriteFlags, parse_ingress};
use crate::output::{self, BOLD, DIM, Format, GREEN, RED};

/// Set Services' shares of all traffic; the stable Service gets the rest
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release shift shop v2=10\n  \
                        lodesman release shift shop v2=0.5 v3=5 --dry-run")]
pub struct Shift {
    #[command(flatten)]
    change: Change,

    /// A Service and its share, such as v2=10 or v2=0.5
    #[arg(required = true, value_name = "SERVICE=PERCENT", value_parser = parse_share)]
    #[arg(help_heading = None)]
    shares: Vec<(Name, Percent)>,
}

/// Send all traffic to one Service, and remove the rules that send traffic elsewhere
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release promote shop v2")]
pub struct Promote {
    #[command(flatten)]
    change: Change,

    /// The Service that gets all traffic
    #[arg(help_heading = None)]
    service: String,
}

/// Send all traffic back to the stable Service; after a promotion, to the previous one
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release rollback shop\n  \
                        lodesman release rollback shop --to v1")]
pub struct Rollback {
    #[command(flatten)]
    change: Change,

    /// The Service to go back to [default: the one in the release's record, or else inferred from
    /// the weights and rules]
    #[arg(long, value_name = "SERVICE", help_heading = None)]
    to: Option<String>,
}

#[derive(Args)]
struct Change {
    /// The Ingress's name
    #[arg(value_parser = parse_ingress)]
    ingress: String,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    flags: WriteFlags,
}

impl Shift {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.change.make(Order::Shift(self.shares)).await
    }
}

impl Promote {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.change.make(Order::Promote(self.service.into())).await
    }
}

impl Rollback {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.change.make(Order::Rollback(self.to.map(Name::from))).await
    }
}

impl Change {
    async fn make(self, order: Order) -> anyhow::Result<ExitCode> {
        let (site, is_dry_run) = (self.flags.site.open().await?, self.flags.dry_run);
        let operator = self.flags.operator(&site, &self.ingress);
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
    let mut text = format!("{BOLD}{}{BOLD:#}: {}\n", plan.result.key, printable(&plan.summary));
    for edit in &plan.edits {
        text += &format!("  {DIM}{}{DIM:#}\n", printable(&edit.annotation));
        for (sign, style, value) in [('-', RED, &edit.before), ('+', GREEN, &edit.after)] {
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
