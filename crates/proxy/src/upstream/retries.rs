//! Chooses the endpoint for each attempt of a request, and decides whether another attempt is
//! allowed.

use std::{
    sync::Arc,
    time::{Instant, SystemTime},
};

use http::StatusCode;
use lodesman_http::header;
use lodesman_route::{Endpoint, Endpoints, Member, Retries, Steering, Turn};

use crate::request::RequestContext;

pub(super) struct RetryState {
    pub retries: Retries,
    /// The index of this route's first attempt. Earlier ones were made before an internal redirect.
    first: usize,
    steering: Option<Box<Steering>>,
    /// The addresses of an ExternalName, once it has been looked up.
    addresses: Option<Arc<Endpoints>>,
}

impl RetryState {
    pub fn new(context: &RequestContext) -> Self {
        let head = context.routed_head();
        let steering =
            Steering::of(&context.scope(&head), &mut context.client.worker.dealer.borrow_mut());
        let retries = context.policy().map(|policy| policy.retries).unwrap_or_default();
        Self { retries, first: context.attempts.len(), steering, addresses: None }
    }

    /// Chooses the next endpoint. If that is a name, the caller looks it up and passes the
    /// addresses to [`use_addresses`](Self::use_addresses).
    pub fn next_endpoint(&mut self, context: &RequestContext) -> Option<(Endpoint, Turn)> {
        let (member, attempts) = (context.chosen()?, &context.attempts[self.first..]);
        let was_tried =
            |endpoint: &Endpoint| attempts.iter().any(|each| each.endpoint == *endpoint);
        let signed_in = &context.client.signed_in;
        if self.steering.is_none() && self.addresses.is_none() && signed_in.is_empty() {
            return member.next_endpoint(was_tried, Instant::now);
        }
        let (endpoints, rotation) = (self.endpoints(member), &member.backend.rotation);
        if let [name @ Endpoint::Name(..)] = &endpoints[..] {
            return Some((name.clone(), Turn::Usual));
        }
        let is_pinned = self.steering.as_ref().is_some_and(|steering| steering.is_pinned());
        let own = signed_in.endpoint(context.provenance.client, &endpoints);
        let own = own.filter(|own| !is_pinned && !was_tried(own)).map(|own| (own, Turn::Usual));
        let in_turn = || rotation.next(&endpoints, was_tried, Instant::now);
        let Some(steering) = &mut self.steering else { return own.or_else(in_turn) };

        // The rotation knows which pods are set aside, and which is due to be tried again.
        // Affinity, hashing or EWMA then picks among the rest.
        let is_own = own.is_some();
        let advice = own.or_else(|| (!is_pinned && rotation.has_trouble()).then(in_turn)?);
        let is_excluded = |endpoint: &Endpoint| match &advice {
            None => was_tried(endpoint),
            Some((advised, _)) if advised == endpoint => false,
            Some((_, turn)) if is_own || *turn == Turn::Trial => true,
            Some(_) => was_tried(endpoint) || rotation.is_set_aside(endpoint),
        };
        let (head, dealer) =
            (context.routed_head(), &mut context.client.worker.dealer.borrow_mut());
        let chosen = steering.next(
            &context.scope(&head),
            &endpoints,
            is_excluded,
            dealer,
            Instant::now(),
        )?;
        Some((chosen, advice.map_or(Turn::Usual, |(_, turn)| turn)))
    }

    /// Replaces an ExternalName by its addresses, and drops the attempt that was begun for the
    /// name.
    pub fn use_addresses(&mut self, context: &mut RequestContext, addresses: Vec<Endpoint>) {
        context.attempts.pop();
        self.addresses = context.chosen().map(|it| it.endpoints().resolved_to(addresses).into());
    }

    /// Takes note of the last attempt, if the backend has answered or failed.
    pub fn observe(&self, context: &RequestContext) {
        let Some((member, attempt)) = context.chosen().zip(context.attempts.last()) else { return };
        let Some((time, status)) = attempt.header_time.zip(attempt.status) else { return };
        let (endpoint, now) = (&attempt.endpoint, attempt.started + time);
        member.backend.rotation.note_status(endpoint, status, now);
        if let Some(steering) = &self.steering {
            let dealer = &mut context.client.worker.dealer.borrow_mut();
            steering.observe((member, endpoint), time, (status, attempt.has_failed), dealer, now);
        }
    }

    fn endpoints(&self, member: &Member) -> Arc<Endpoints> {
        self.addresses.clone().unwrap_or_else(|| member.endpoints())
    }

    pub fn has_more(&self, context: &RequestContext) -> bool {
        let (attempts, limit) = (&context.attempts[self.first..], self.retries.time_limit);
        let endpoints = context.chosen().map_or(0, |member| self.endpoints(member).len());
        attempts.len() < self.retries.tries(endpoints)
            && (limit.is_zero() || attempts.first().is_none_or(|it| it.started.elapsed() < limit))
    }

    /// The backend may have acted on the request, so as a rule only idempotent ones are sent again.
    pub fn may_repeat(&self, context: &RequestContext) -> bool {
        context.routed_head().method.is_idempotent() || self.retries.repeats_any_method()
    }

    /// Whether a response with this status is discarded in favour of another attempt.
    pub fn passes_over(&self, context: &RequestContext, status: StatusCode) -> bool {
        self.retries.on.has(status) && self.may_repeat(context) && self.has_more(context)
    }

    /// Adds the affinity cookie for the pod that was chosen, if the client needs one.
    pub fn finish(self, context: &mut RequestContext) {
        let Some(steering) = self.steering else { return };
        let head = context.routed_head();
        if let Some(cookie) = steering.cookie(&context.scope(&head), SystemTime::now()) {
            context.extras().to_client.push((header::SET_COOKIE, cookie.as_bytes().into()));
        }
    }
}
