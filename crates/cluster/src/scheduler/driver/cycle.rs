//! One cycle, which may wait for extenders; and the change of plan between two.

use lodesman_scheduler::Attempt;

use super::{Driver, HttpExtenderClient, Message, Setup};

impl Driver<'_> {
    /// Also gives the messages that came while it waited, so that no watch falls behind.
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
        // A cycle that finds no pod does not wait, and so has missed nothing.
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
