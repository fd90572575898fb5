//! Chooses the endpoint for each attempt of a request, and decides whether another attempt is
//! allowed.

use std::{
    cell::OnceCell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use http::StatusCode;
use lodesman_http::header;
use lodesman_route::{Endpoint, Endpoints, Member, Retries, Steering, Turn, policy::retries};

use super::failure::{Failure, Retry};
use crate::request::{RequestBody, RequestContext};

pub(super) struct RetryState {
    pub retries: Retries,
    /// The index of this route's first attempt. Earlier ones were made before an internal redirect.
    first: usize,
    steering: Option<Box<Steering>>,
    /// The addresses of an ExternalName, once it has been looked up.
    addresses: Option<Arc<Endpoints>>,
    rule: Option<Box<RuleState>>,
}

/// The state of a Gateway API rule's `retry`. Whoever writes one has judged the route's requests safe
/// to repeat, so it holds for every method.
struct RuleState {
    retry: Arc<retries::Retry>,
    /// A copy of the body, once all of it has been read and kept.
    spare: Rc<OnceCell<RequestBody>>,
    /// The next attempt is one that the rule has asked for.
    is_backing_off: bool,
}

impl RetryState {
    pub fn new(context: &RequestContext, body: &mut RequestBody) -> Self {
        let head = context.routed_head();
        let steering =
            Steering::of(&context.scope(&head), &mut context.client.worker.dealer.borrow_mut());
        let retries = context.policy().map(|policy| policy.retries).unwrap_or_default();
        let rule = context.policy().and_then(|policy| policy.retry.as_ref());
        let rule = rule.map(|retry| RuleState::new(retry, body));
        Self { retries, first: context.attempts.len(), steering, addresses: None, rule }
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

    /// The body for another attempt, if the route's `retry` discards a response with this status.
    #[inline]
    pub fn retry_status(
        &mut self,
        context: &RequestContext,
        status: StatusCode,
    ) -> Option<RequestBody> {
        let rule = self.rule.as_mut().filter(|it| it.retry.codes.contains(&status.as_u16()))?;
        let body = rule.spare.get()?.second_reading()?;
        rule.begin_retry(context.attempts.len() - self.first).then_some(body)
    }

    /// Decides what follows a failed attempt, whose body can be sent again.
    pub fn retry_failure(&mut self, context: &RequestContext, failure: &Failure) -> Retry {
        let usual = failure.retry(&self.retries.on, self.may_repeat(context));
        // What no backend has seen does not count as a try.
        let is_free = usual == Retry::FreshConnection && !failure.was_sent;
        let Some(rule) = self.rule.as_mut().filter(|_| failure.is_backend_fault() && !is_free)
        else {
            return usual;
        };
        match rule.begin_retry(context.attempts.len() - self.first) {
            true => Retry::ByRule,
            false if failure.was_sent => Retry::No,
            false => usual,
        }
    }

    /// How long to wait before the next attempt, if at all.
    #[inline]
    pub fn take_backoff(&mut self) -> Option<Duration> {
        let rule = self.rule.as_mut()?;
        std::mem::take(&mut rule.is_backing_off).then_some(rule.retry.backoff)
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

impl RuleState {
    fn new(retry: &Arc<retries::Retry>, body: &mut RequestBody) -> Box<Self> {
        let spare = Rc::new(OnceCell::new());
        if !retry.codes.is_empty() {
            let spare = spare.clone();
            body.when_whole(Box::new(move |body| drop(spare.set(body))));
        }
        Box::new(Self { retry: retry.clone(), spare, is_backing_off: false })
    }

    /// Whether the rule has another attempt left after `made` of them.
    fn begin_retry(&mut self, made: usize) -> bool {
        self.is_backing_off = made < self.retry.tries();
        self.is_backing_off
    }
}
