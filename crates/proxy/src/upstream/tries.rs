//! Where each try of a request goes, and whether there is another.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use http::{StatusCode, header};
use lodesman_routing::{Endpoint, Endpoints, Member, Retries, Steering, Turn};

use crate::telemetry::Record;

pub(super) struct Tries {
    pub retries: Retries,
    /// Earlier attempts were those of another route.
    first: usize,
    steering: Option<Box<Steering>>,
    /// The addresses of an ExternalName, once it has been looked up.
    addresses: Option<Arc<Endpoints>>,
}

impl Tries {
    pub fn new(record: &Record) -> Self {
        let head = record.routed_head();
        let steering =
            Steering::of(&record.scope(&head), &mut record.client.worker.dealer.borrow_mut());
        let retries = record.policy().map(|policy| policy.retries).unwrap_or_default();
        Self { retries, first: record.attempts.len(), steering, addresses: None }
    }

    /// A name is to be looked up, and its addresses given to [`use_addresses`](Self::use_addresses).
    pub fn next_endpoint(&mut self, record: &Record) -> Option<(Endpoint, Turn)> {
        let (member, attempts) = (record.chosen()?, &record.attempts[self.first..]);
        let was_tried =
            |endpoint: &Endpoint| attempts.iter().any(|each| each.endpoint == *endpoint);
        let signed_in = &record.client.signed_in;
        if self.steering.is_none() && self.addresses.is_none() && signed_in.is_empty() {
            return member.next_endpoint(was_tried, Instant::now);
        }
        let (endpoints, rotation) = (self.endpoints(member), &member.backend.rotation);
        if let [name @ Endpoint::Name(..)] = &endpoints[..] {
            return Some((name.clone(), Turn::Usual));
        }
        let is_pinned = self.steering.as_ref().is_some_and(|steering| steering.is_pinned());
        let own = signed_in.endpoint(record.origin.client, &endpoints);
        let own = own.filter(|own| !is_pinned && !was_tried(own)).map(|own| (own, Turn::Usual));
        let in_turn = || rotation.next(&endpoints, was_tried, Instant::now);
        let Some(steering) = &mut self.steering else { return own.or_else(in_turn) };

        // The rotation knows who is set aside and whose trial is due. Steering picks among the rest.
        let is_own = own.is_some();
        let advice = own.or_else(|| (!is_pinned && rotation.has_trouble()).then(in_turn)?);
        let is_excluded = |endpoint: &Endpoint| match &advice {
            None => was_tried(endpoint),
            Some((advised, _)) if advised == endpoint => false,
            Some((_, turn)) if is_own || *turn == Turn::Trial => true,
            Some(_) => was_tried(endpoint) || rotation.is_set_aside(endpoint),
        };
        let (head, dealer) = (record.routed_head(), &mut record.client.worker.dealer.borrow_mut());
        let chosen =
            steering.next(&record.scope(&head), &endpoints, is_excluded, dealer, Instant::now())?;
        Some((chosen, advice.map_or(Turn::Usual, |(_, turn)| turn)))
    }

    /// The attempt that stood for the name gives way to those at its addresses.
    pub fn use_addresses(&mut self, record: &mut Record, addresses: Vec<Endpoint>) {
        record.attempts.pop();
        self.addresses = record.chosen().map(|it| it.endpoints().resolved_to(addresses).into());
    }

    /// Takes note of the last attempt, if the backend has answered or failed.
    pub fn observe(&self, record: &Record) {
        let Some((member, attempt)) = record.chosen().zip(record.attempts.last()) else { return };
        let Some((time, status)) = attempt.header_time.zip(attempt.status) else { return };
        let (endpoint, now) = (&attempt.endpoint, attempt.started + time);
        member.backend.rotation.note_status(endpoint, status, now);
        if let Some(steering) = &self.steering {
            let dealer = &mut record.client.worker.dealer.borrow_mut();
            steering.observe((member, endpoint), time, (status, attempt.has_failed), dealer, now);
        }
    }

    fn endpoints(&self, member: &Member) -> Arc<Endpoints> {
        self.addresses.clone().unwrap_or_else(|| member.endpoints())
    }

    pub fn has_more(&self, record: &Record) -> bool {
        let (attempts, limit) = (&record.attempts[self.first..], self.retries.time_limit);
        let endpoints = record.chosen().map_or(0, |member| self.endpoints(member).len());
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
