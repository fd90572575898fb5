//! `lodesman release promote`, `rollback` and `retry` for a Deployment. Each leaves an order on the
//! held pods, and waits until it has taken effect.

pub(super) mod wait;

use std::{process::ExitCode, time::Duration};

use anyhow::{Error, bail, ensure};
use jiff::Timestamp;
use lodesman_cluster::release::{ClusterSite, Held};
use lodesman_objects::{Deployment, Key, printable};
use lodesman_release::{
    Reading, Site,
    canary::{Phase, Request, RequestKind},
    is_unattended,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::WriteFlags;
use crate::output::{self, BOLD, Format};

const PAUSE: Duration = Duration::from_millis(100);
/// A controller that has not obeyed within this time is taken to be away.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(4);

/// One order for one revision.
struct Order<'a> {
    site: &'a ClusterSite,
    deployment: &'a Deployment,
    held: Held,
    /// The revision's name, such as `shop-5d8f7c`.
    name: String,
    request: Request,
    timeout: Duration,
}

#[derive(Default)]
struct Effect {
    /// A controller has carried the order out.
    is_obeyed: bool,
    /// How many replicas were seen to give the revision no share after a rollback.
    replicas_applied: Option<usize>,
}

pub(super) async fn order(
    name: &str,
    kind: RequestKind,
    flags: &WriteFlags,
    format: Format,
) -> anyhow::Result<ExitCode> {
    if flags.force {
        output::warning("--force changes nothing for a Deployment");
    }
    let site = flags.site.open().await?;
    let deployment = site.deployment(name).await.map_err(Error::msg)?;
    let Some(held) = site.held(&deployment).await.map_err(Error::msg)? else {
        bail!(nothing_held(&deployment.key, kind));
    };
    let order = Order {
        site: &site,
        deployment: &deployment,
        name: format!("{name}-{}", held.revision),
        held,
        request: Request::new(kind, Timestamp::now()),
        timeout: flags.timeout,
    };
    if kind == RequestKind::Retry {
        order.ensure_failed().await?;
    }
    let (verb, done) = match kind {
        RequestKind::Promote => ("promote", "The gates are open, and the rollout goes on."),
        RequestKind::RollBack => ("rollback", "Its pods stay held, and get no share."),
        RequestKind::Retry => ("retry", "The release starts again from its first step."),
    };
    let say = |text: String| match format {
        Format::Text => output::print(&text),
        Format::Json => Ok(()),
    };
    let pods = output::count(order.held.pods.len(), "held pod");
    let Key { namespace, .. } = &deployment.key;
    say(format!(
        "{BOLD}{namespace}/{name}{BOLD:#}: {verb} of {}, with {pods}\n",
        printable(&order.name)
    ))?;
    let outcome = match flags.dry_run {
        true => Ok(Effect::default()),
        false => {
            let written = site.order(&deployment, &order.held.revision, &order.request).await;
            written.map_err(Error::msg)?;
            order.confirm().await
        }
    };
    if let Format::Json = format {
        let effect = outcome.as_ref().ok();
        output::print_json(&json!({
            "change": {
                "order": verb, "namespace": namespace, "deployment": name,
                "revision": order.name, "pods": order.held.pods,
            },
            "isWritten": !flags.dry_run,
            "isObeyed": effect.is_some_and(|effect| effect.is_obeyed),
            "replicasApplied": effect.and_then(|effect| effect.replicas_applied),
        }))?;
    }
    let applied = outcome.map_err(Error::msg)?.replicas_applied.filter(|count| *count > 0);
    let applied = applied.map(|count| format!(" Applied by {}.", output::count(count, "replica")));
    say(match flags.dry_run {
        true => "This was a dry run: nothing was written.\n".into(),
        false => format!("{done}{}\n", applied.unwrap_or_default()),
    })?;
    Ok(ExitCode::SUCCESS)
}

impl Order<'_> {
    async fn ensure_failed(&self) -> anyhow::Result<()> {
        let state = self.site.state_of(self.deployment).await.map_err(Error::msg)?;
        let attempt =
            state.and_then(|it| it.current).filter(|it| it.revision == self.held.revision);
        let Some(phase) = attempt.map(|attempt| attempt.phase) else {
            bail!(
                "only a failed release can be retried, and no controller has begun one of {}",
                self.name
            );
        };
        ensure!(
            phase == Phase::Failed,
            "only a failed release can be retried, and that of {} is {phase}",
            self.name
        );
        Ok(())
    }

    async fn confirm(&self) -> Result<Effect, String> {
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            let is_controller_away = waited >= CONTROLLER_PATIENCE.min(self.timeout);
            let outcome = match self.request.kind {
                RequestKind::Promote => self.check_promotion(is_controller_away).await,
                RequestKind::RollBack => self.check_rollback(is_controller_away).await,
                RequestKind::Retry => self.check_obeyed().await,
            };
            match outcome {
                Ok(effect) => return Ok(effect),
                Err(cause) if waited >= self.timeout => {
                    return Err(format!(
                        "the order is written, but after {:?} {cause}",
                        self.timeout
                    ));
                }
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn check_obeyed(&self) -> Result<Effect, String> {
        match self.site.state_of(self.deployment).await? {
            Some(state) if state.obeyed.contains(&self.request.id) => {
                Ok(Effect { is_obeyed: true, ..Effect::default() })
            }
            _ => Err("no release controller has carried it out".into()),
        }
    }

    /// The controller is given the first turn, since it moves all traffic before any old pod leaves.
    async fn check_promotion(&self, is_controller_away: bool) -> Result<Effect, String> {
        let shut = self.site.held_pods(self.deployment, &self.held.revision).await?;
        // Later pods of the rollout are held for a moment too, but the controller sees to those.
        if !shut.iter().any(|pod| self.held.pods.contains(pod)) {
            return Ok(Effect { is_obeyed: true, ..Effect::default() });
        }
        if !is_controller_away {
            return Err("the gates are still shut".into());
        }
        self.site.open_gates(&shut).await?;
        output::warning("no release controller answered, so this command opened the gates itself");
        Ok(Effect::default())
    }

    /// With no controller, the share lapses by itself, which is as good.
    async fn check_rollback(&self, is_controller_away: bool) -> Result<Effect, String> {
        let obeyed = self.check_obeyed().await;
        let readings = self.site.readings(None).await?;
        if let Some(cause) = readings.iter().find_map(|reading| self.why_lagging(reading)) {
            return Err(cause);
        }
        if let Err(cause) = &obeyed {
            if !is_controller_away || readings.is_empty() && !self.has_lapsed().await? {
                return Err(cause.clone());
            }
            output::warning(&format!(
                "the share is gone, but the order is not confirmed, and stays on the pods: {cause}"
            ));
        }
        if readings.is_empty() {
            output::warning(
                "no replica was found, so none has confirmed the change; name them with --replica",
            );
        }
        Ok(Effect { is_obeyed: obeyed.is_ok(), replicas_applied: Some(readings.len()) })
    }

    async fn has_lapsed(&self) -> Result<bool, String> {
        let state = self.site.state_of(self.deployment).await?;
        Ok(state.is_none_or(|state| is_unattended(&state, Timestamp::now())))
    }

    fn why_lagging(&self, Reading { replica, figures, .. }: &Reading) -> Option<String> {
        match figures {
            Err(cause) => Some(format!("the replica {replica} cannot be asked: {cause}")),
            Ok(figures) => (figures.canaries.iter())
                .any(|it| *it.revision == *self.name && it.stamp.is_some())
                .then(|| format!("the replica {replica} still gives {} a share", self.name)),
        }
    }
}

fn nothing_held(Key { namespace, name }: &Key, kind: RequestKind) -> String {
    let consequence = match kind {
        RequestKind::Promote => "nothing to promote".into(),
        RequestKind::Retry => "no failed release to retry".into(),
        RequestKind::RollBack => format!(
            "no share to take back; to return to the revision before: kubectl rollout undo deployment/{name} -n {namespace}"
        ),
    };
    format!("no pod of the Deployment {name} is held, so there is {consequence}")
}
