//! Carries out one order of the user, such as `release shift` or `release rollback`.
//!
//! It reads the document, has the [`Planner`] work out the edit, writes it, and waits until every
//! proxy replica serves by it.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use lodesman_objects::Name;
use tokio::time::{Instant, sleep};

use crate::{
    Document, Order, Plan, Planner, Site, Survey, WriteError, plan::leftovers, record::Record,
    replica,
};

const CONFLICT_LIMIT: usize = 10;
const PAUSE: Duration = Duration::from_millis(50);

/// Changes the release of one Ingress or route.
pub struct Operator<'a, S> {
    pub site: &'a S,
    pub ingress: &'a str,
    /// `--force`: give a Service traffic even if it has no ready endpoint.
    pub is_forced: bool,
    /// How long the replicas may take to apply a change.
    pub patience: Duration,
}

/// The change is written, but not every replica was seen to follow it.
#[derive(Clone, Debug)]
pub struct Unconfirmed {
    pub cause: String,
    /// A replica answered, and does not follow the change.
    pub is_known_to_lag: bool,
}

impl<S: Site> Operator<'_, S> {
    /// Plans the order and writes nothing, for `--dry-run`.
    pub async fn rehearse(&self, order: &Order) -> Result<Plan, String> {
        let mut plan = self.plan(&self.survey(&order.services()).await?, order)?;
        self.warn_of_leftovers(&mut plan).await;
        Ok(plan)
    }

    /// Plans the order and writes it. If someone changes the Ingress in between, it is planned
    /// again.
    pub async fn write(&self, order: &Order) -> Result<Plan, String> {
        for _ in 0..CONFLICT_LIMIT {
            let survey = self.survey(&order.services()).await?;
            let mut plan = self.plan(&survey, order)?;
            match self.site.write(survey.find(self.ingress)?, &plan).await {
                Ok(warning) => {
                    plan.warnings.extend(warning);
                    self.warn_of_leftovers(&mut plan).await;
                    return Ok(plan);
                }
                Err(WriteError::Conflict) => sleep(PAUSE).await,
                Err(WriteError::Refused(cause) | WriteError::Failed(cause)) => return Err(cause),
            }
        }
        Err(format!("the {} keeps changing, so nothing was written", Document::title(self.ingress)))
    }

    /// Waits until every replica follows the plan, and returns how many there are.
    pub async fn confirm(&self, plan: &Plan) -> Result<usize, Unconfirmed> {
        let (started, mut pause) = (Instant::now(), PAUSE);
        let mut revisions = BTreeSet::from([Some(plan.revision.clone())]);
        loop {
            let unconfirmed = match self.count_followers(&revisions).await {
                Ok(count) => return Ok(count),
                Err(unconfirmed) => unconfirmed,
            };
            let left = self.patience.saturating_sub(started.elapsed());
            if left.is_zero() {
                let (patience, cause) = (self.patience, unconfirmed.cause);
                let cause = format!("the change is written, but after {patience:?} {cause}");
                return Err(Unconfirmed { cause, ..unconfirmed });
            }
            sleep(pause.min(left)).await;
            pause = (pause * 2).min(Duration::from_secs(1));
            // Another release on the same Ingress may have written on top of this change.
            if let Ok(survey) = self.survey(&[]).await
                && let Ok(stored) = survey.find(self.ingress)
                && let Some(later) = Record::revision_of(&stored.document)
            {
                revisions.insert(Some(later));
            }
        }
    }

    async fn count_followers(
        &self,
        revisions: &BTreeSet<Option<String>>,
    ) -> Result<usize, Unconfirmed> {
        let unknown = |cause| Unconfirmed { cause, is_known_to_lag: false };
        let readings = self.site.readings(None).await.map_err(unknown)?;
        let replicas = replica::serving(&readings, self.ingress);
        // The replicas may not have seen this Ingress yet, or it may belong to another controller,
        // which ignores the weights.
        if replicas.is_empty() && !readings.is_empty() {
            return Err(unknown(replica::none_found(self.ingress)));
        }
        let follows = |revision: Option<&str>| revisions.contains(&revision.map(Into::into));
        let Some(cause) = replica::lagging(&replicas, self.ingress, follows) else {
            return Ok(replicas.len());
        };
        let answered: Vec<_> = replicas.into_iter().filter(|each| each.figures.is_ok()).collect();
        let is_known_to_lag = replica::lagging(&answered, self.ingress, follows).is_some();
        Err(Unconfirmed { cause, is_known_to_lag })
    }

    /// After a promotion, warns of each document that still leads to a Service that was retired.
    pub(crate) async fn warn_of_leftovers(&self, plan: &mut Plan) {
        if !plan.retired.is_empty() {
            plan.warnings.extend(match self.site.survey(None).await {
                Ok(all) => leftovers(&all, &plan.result, &plan.retired, self.site.prefix()),
                Err(cause) => {
                    vec![format!("other Ingresses may still lead to the old Service: {cause}")]
                }
            });
        }
    }

    pub(crate) async fn survey(&self, services: &[Name]) -> Result<Survey, String> {
        self.site.survey_with(self.ingress, services).await
    }

    pub(crate) fn plan(&self, survey: &Survey, order: &Order) -> Result<Plan, String> {
        let Self { ingress, is_forced, .. } = *self;
        let (now, revision) = (Timestamp::now(), format!("{:016x}", rand::random::<u64>()));
        Planner {
            survey,
            ingress,
            prefix: self.site.prefix(),
            is_forced,
            now,
            revision,
            cause: None,
        }
        .plan(order)
    }
}
