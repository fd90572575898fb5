//! The part of a run that feeds the trial, and acts on its verdict.

use super::{Action, Change, Moment, RunState, Show};
use crate::{
    Percent, Reading, Survey, Trial, Verdict,
    run::{Progress, RunSettings, watcher::Watcher},
};

impl RunState {
    /// What the replicas have counted up to `readings` is not held against the new version.
    pub(super) fn begin_trial(&mut self, readings: &[Reading], now: Moment, show: Show) -> Action {
        let (scope, terms) = (&self.opening.scope, &self.settings.terms);
        let watcher =
            Watcher::new(self.settings.clone(), scope, &self.survey, readings, now.elapsed);
        let routes: Vec<_> = scope.0.iter().map(|route| route.name.clone()).collect();
        let mut trial = Trial::new(terms.clone(), &routes, now.elapsed);
        let first = self.opening.resumed.unwrap_or(0);
        if terms.steps.get(first) == Some(&Percent::ALL) {
            trial.recall(watcher.stable_totals(readings));
        }
        if let Some(step) = self.opening.resumed {
            show(Progress::Resumed { step });
        }
        self.judging = Some((trial, watcher));
        self.write(self.change_for(first), now)
    }

    pub(super) fn watch(
        &mut self,
        step: usize,
        readings: &Result<Vec<Reading>, String>,
        survey: Result<Survey, String>,
        now: Moment,
        show: Show,
    ) -> Action {
        let survey = match survey.map(|survey| self.accept(survey)) {
            Ok(Ok(())) => Ok(&self.survey),
            Ok(Err(edit)) => return self.fail(edit),
            Err(cause) => Err(cause),
        };
        let Some((trial, watcher)) = &mut self.judging else {
            return self.fail("the run watches a step that it has not begun".into());
        };
        let verdict = trial.observe(&watcher.measure(readings, survey, now.elapsed), now.elapsed);
        if !self.has_warned_of_thin_traffic
            && let Some(warning) = trial.thin_traffic(now.elapsed)
        {
            self.has_warned_of_thin_traffic = true;
            show(Progress::Warning(&warning));
        }
        let RunSettings { service, terms, .. } = &self.settings;
        let (tallies, stable) = (&trial.tallies(), &self.opening.scope.stable_name());
        let (finding, preface) = match &verdict {
            Verdict::Watch(finding) => {
                let (watched, finding) = (trial.watched(now.elapsed), finding.as_ref());
                show(Progress::Watching { step, watched, tallies, finding, stable });
                return Action::Measure { after: self.settings.pause() };
            }
            Verdict::Pass => {
                show(Progress::Passed { step, tallies, stable });
                return self.write(self.change_for(step + 1), now);
            }
            Verdict::RollBack(finding) | Verdict::Stop(finding) => (finding, String::new()),
            Verdict::GiveUp(finding) => {
                (finding, format!("no verdict within {:?}; ", terms.deadline))
            }
        };
        let share = self.share_of(step);
        let evidence = format!("{service} at {share}: {preface}{}", finding.describe(stable));
        show(Progress::Failed { step, tallies, evidence: &evidence });
        let change = match verdict {
            Verdict::Stop(_) => Change::Hold(format!(
                "{evidence}. But {stable} is clearly worse, so the run stops and the shares stay as they are"
            )),
            _ => Change::RollBack(evidence),
        };
        self.write(change, now)
    }

    /// The change that begins this step, or that ends the run if there is no such step.
    fn change_for(&self, step: usize) -> Change {
        match self.settings.terms.steps.get(step) {
            Some(_) => Change::Step(step),
            None if self.settings.promotes => Change::Promote,
            None => Change::Pass,
        }
    }
}
