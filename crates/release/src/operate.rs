//! Carries out one order.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::{Order, Plan, Planner, Site, Survey, WriteError, replica};

const CONFLICT_LIMIT: usize = 10;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Operator<'a, S> {
    pub site: &'a S,
    pub ingress: &'a str,
    pub is_forced: bool,
    /// How long the replicas may take to apply a change.
    pub patience: Duration,
}

impl<S: Site> Operator<'_, S> {
    pub async fn rehearse(&self, order: &Order) -> Result<Plan, String> {
        self.plan(&self.survey().await?, order)
    }

    /// If the Ingress changes in between, the order is planned anew from what is there then.
    pub async fn write(&self, order: &Order) -> Result<Plan, String> {
        for _ in 0..CONFLICT_LIMIT {
            let survey = self.survey().await?;
            let mut plan = self.plan(&survey, order)?;
            match self.site.write(survey.ingress(self.ingress)?, &plan).await {
                Ok(warning) => {
                    plan.warnings.extend(warning);
                    return Ok(plan);
                }
                Err(WriteError::Conflict) => sleep(PAUSE).await,
                Err(WriteError::Refused(cause) | WriteError::Failed(cause)) => return Err(cause),
            }
        }
        Err(format!("the Ingress {} keeps changing, so nothing was written", self.ingress))
    }

    /// Waits until every replica follows the plan, and returns how many there are.
    pub async fn confirm(&self, plan: &Plan) -> Result<usize, String> {
        let (started, mut pause) = (Instant::now(), PAUSE);
        loop {
            let confirmed = self.site.readings().await.and_then(|readings| {
                let replicas = replica::serving(&readings, self.ingress);
                // The Ingress may be too new for them, or of a class whose controller ignores weights.
                if replicas.is_empty() && !readings.is_empty() {
                    return Err(replica::NONE_FOUND.into());
                }
                replica::lagging(&replicas, self.ingress, &plan.revision)
                    .map_or(Ok(replicas.len()), Err)
            });
            let left = self.patience.saturating_sub(started.elapsed());
            match confirmed {
                Err(_) if !left.is_zero() => sleep(pause.min(left)).await,
                Err(cause) => {
                    return Err(format!(
                        "the change is written, but after {:?} {cause}",
                        self.patience
                    ));
                }
                confirmed => return confirmed,
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    pub(crate) async fn survey(&self) -> Result<Survey, String> {
        self.site.survey(Some(self.ingress)).await
    }

    pub(crate) fn plan(&self, survey: &Survey, order: &Order) -> Result<Plan, String> {
        let Self { ingress, is_forced, .. } = *self;
        let (now, revision) = (Timestamp::now(), format!("{:016x}", rand::random::<u64>()));
        Planner { survey, ingress, prefix: self.site.prefix(), is_forced, now, revision }
            .plan(order)
    }
}
