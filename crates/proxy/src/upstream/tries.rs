//! Where each try of a request goes, and whether there is another.

use std::time::{Instant, SystemTime};

use http::{StatusCode, header};
use lodesman_routing::{Endpoint, Retries, Steering};

use crate::telemetry::Record;

pub(super) struct Tries {
    pub retries: Retries,
    /// Earlier attempts were those of another route.
    first: usize,
    steering: Option<Box<Steering>>,
}

impl Tries {
    pub fn new(record: &Record) -> Self {
        let head = record.routed_head();
        let steering =
            Steering::of(&record.scope(&head), &mut record.client.worker.dealer.borrow_mut());
        let retries = record.policy().map(|policy| policy.retries).unwrap_or_default();
        Self { retries, first: record.attempts.len(), steering }
    }

    pub fn next_endpoint(&mut self, record: &Record) -> Option<Endpoint> {
        let attempts = &record.attempts[self.first..];
        let was_tried =
            |endpoint: &Endpoint| attempts.iter().any(|each| each.endpoint == *endpoint);
        let Some(steering) = &mut self.steering else {
            return record.chosen()?.next_endpoint(was_tried);
        };
        let (head, dealer) = (record.routed_head(), &record.client.worker.dealer);
        steering.next(&record.scope(&head), was_tried, &mut dealer.borrow_mut(), Instant::now())
    }

    /// Takes note of the last attempt, if the backend has answered or failed.
    pub fn observe(&self, record: &Record) {
        if let Some(steering) = &self.steering
            && let Some((member, attempt)) = record.chosen().zip(record.attempts.last())
            && let Some(time) = attempt.header_time
        {
            let (dealer, now) =
                (&mut record.client.worker.dealer.borrow_mut(), attempt.started + time);
            steering.observe((member, &attempt.endpoint), time, attempt.has_failed, dealer, now);
        }
    }

    pub fn has_more(&self, record: &Record) -> bool {
        let (attempts, limit) = (&record.attempts[self.first..], self.retries.time_limit);
        let endpoints = record.chosen().map_or(0, |member| member.endpoints().len());
        attempts.len() < self.retries.tries(endpoints)
            && (limit.is_zero() || attempts.first().is_none_or(|it| it.started.elapsed() < limit))
    }

    /// The backend may have acted on the request, so as a rule only idempotent ones are sent again.
    pub fn may_repeat(&self, record: &Record) -> bool {
        record.routed_head().method.is_idempotent() || self.retries.repeats_any_method()
    }

    pub fn passes_over(&self, record: &Record, status: StatusCode) -> bool {
        self.retries.on.has(status) && self.may_repeat(record) && self.has_more(record)
    }

    pub fn finish(self, record: &mut Record) {
        let Some(steering) = self.steering else { return };
        let head = record.routed_head();
        if let Some(cookie) = steering.cookie(&record.scope(&head), SystemTime::now()) {
            record.extras().to_client.push((header::SET_COOKIE, cookie));
        }
    }
}
