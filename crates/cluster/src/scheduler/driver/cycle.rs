//! Runs one scheduling cycle, which may have to wait for extenders, and switches to a new
//! configuration between two cycles.

use lodesman_scheduler::Attempt;

use super::{Driver, HttpExtenderClient, Message, Setup};

impl Driver<'_> {
    /// Also returns the changes that arrived while the cycle waited. They cannot be applied during
    /// a cycle, but we keep reading them so that no watch falls behind.
    pub(super) async fn cycle(&mut self) -> Option<(Attempt, Vec<Message>)> {
        let (start, mut missed) = (self.start, Vec::new());
        self.extender_client.objects.forget_pod();
        let meanwhile = async {
            loop {
                tokio::select! {
                    message = self.watches.next() => missed.push(message),
                    () = self.statuses.advance() => {}
                }
            }
        };
        // A cycle that finds no pod returns without waiting, so `missed` is empty and nothing is
        // lost.
        let attempt = tokio::select! {
            biased;
            attempt = self.scheduler.schedule_one_with(&self.extender_client, || start.elapsed()) => attempt?,
            never = meanwhile => never,
        };
        Some((attempt, missed))
    }

    pub(super) fn reconfigure(&mut self) {
        let Setup { plan, extenders } = self.setups.borrow_and_update().clone();
        self.extender_client = HttpExtenderClient::on(self.cluster, extenders);
        self.scheduler.reconfigure(&plan, self.start.elapsed());
        self.plan = plan;
    }
}
