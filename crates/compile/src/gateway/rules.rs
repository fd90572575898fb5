//! Compiles the rules of one route, whatever its kind and wherever it is attached.
//!
//! A fault harms as little as it safely can. A backend that cannot be used closes only its own share.
//! A filter that cannot be honoured closes its rule, which goes on matching, so that its requests do
//! not fall to a rule without that filter. Only a match that cannot be compiled is dropped.

mod backend_refs;
mod filters;
mod matches;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use lodesman_objects::{FieldPath, Key, Kind, Name, ObjectRef, gateway};
use lodesman_route::{
    Member, Policy, Route, Source, TrafficSplit, hash::identity, pattern::Room,
    policy::retries::Retry, split::Draw, table::OrderedRule,
};

pub(crate) use self::matches::Rank;
use super::{backend_tls::ClientCertificate, record, status::Condition};
use crate::{
    options::Options,
    shared::{
        SHARING_ANNOTATION,
        backends::Backends,
        report::{Reporter, did_you_mean},
        store::Store,
    },
};

/// What a `retry` gets for the fields that it leaves out.
const RETRY_ATTEMPTS: u32 = 2;
const RETRY_BACKOFF: Duration = Duration::from_millis(25);

/// The policy of every rule that sets nothing of its own.
static STANDARD: LazyLock<Arc<Policy>> = LazyLock::new(|| Arc::new(Policy::standard()));

pub(crate) struct Context<'a> {
    pub options: &'a Options,
    pub store: &'a Store,
    pub backends: &'a mut Backends,
    pub report: &'a mut Reporter,
    /// Gains the Services, ConfigMaps and Secrets that the route depends on.
    pub needs: &'a mut Vec<ObjectRef>,
}

pub(crate) struct CompiledRules {
    /// The matches of an HTTPRoute or a GRPCRoute, in the order in which they are written.
    pub matches: Vec<(Rank, OrderedRule)>,
    /// Where a TLSRoute, TCPRoute or UDPRoute leads.
    pub stream: Option<Arc<Route>>,
    pub resolved_refs: Condition,
    /// No rule is valid, so `Accepted` is false. `matches` then holds only closed rules, which must
    /// be served all the same.
    pub refusal: Option<Condition>,
    /// `PartiallyInvalid`, if some rules are valid and others are not.
    pub partial: Option<Condition>,
    /// The BackendTLSPolicies that target its backends, including those that lose a conflict.
    pub policies: Vec<Key>,
}

/// The state of one route's compilation. The submodules add its methods.
struct Compiler<'a> {
    route: &'a gateway::Route,
    client: &'a ClientCertificate,
    context: Context<'a>,
    /// The first reference that could not be resolved.
    unresolved: Option<Condition>,
    policies: Vec<Key>,
}

/// Why a rule, or a part of one, cannot be honoured.
struct Invalid {
    field: FieldPath,
    message: String,
}

pub(crate) fn compile<'a>(
    route: &'a gateway::Route,
    client: &'a ClientCertificate,
    context: Context<'a>,
) -> CompiledRules {
    let _room = Room::open();
    let mut compiler = Compiler { route, client, context, unresolved: None, policies: Vec::new() };
    let policy = compiler.read_annotations();
    let (mut matches, mut stream) = (Vec::new(), None);
    let (mut faults, mut has_valid_rule) = (Vec::new(), route.rules.is_empty());
    for (index, rule) in route.rules.iter().enumerate() {
        let field = FieldPath::root("spec").field("rules").index(index);
        let (target, mut fault) = compiler.rule(index, rule, &field, policy.clone());
        if compiler.is_http() {
            let (compiled, dropped) = compiler.matches(rule, &field, &target);
            has_valid_rule |= fault.is_none() && !compiled.is_empty();
            fault = fault.or(dropped);
            matches.extend(compiled);
        } else if stream.is_none() {
            (stream, has_valid_rule) = (Some(target), true);
        } else {
            let message = format!("{}s can have only one rule", route.kind);
            fault = Some(compiler.note(Invalid { field, message }, "the first rule is served"));
        }
        faults.extend(fault);
    }
    let (refusal, partial) = verdict(&faults, has_valid_rule);
    let Compiler { unresolved, mut policies, context, .. } = compiler;
    policies.sort_unstable();
    policies.dedup();
    context.needs.sort_unstable();
    context.needs.dedup();
    let resolved = || Condition::met("ResolvedRefs", "every reference is resolved");
    let resolved_refs = unresolved.unwrap_or_else(resolved);
    CompiledRules { matches, stream, resolved_refs, refusal, partial, policies }
}

/// The route's refusal, or else its `PartiallyInvalid` condition, if any rule has a fault.
fn verdict(faults: &[Name], has_valid_rule: bool) -> (Option<Condition>, Option<Condition>) {
    if faults.is_empty() {
        return (None, None);
    }
    let (causes, reason) = (faults.join("; "), "UnsupportedValue");
    if !has_valid_rule {
        return (Some(Condition::unmet("Accepted", reason, causes)), None);
    }
    // The specification prescribes the message's first two words.
    let message = format!("Dropped Rule: {causes}").into();
    (None, Some(Condition { kind: "PartiallyInvalid", is_true: true, reason, message }))
}

impl Compiler<'_> {
    fn is_http(&self) -> bool {
        matches!(self.route.kind, Kind::HTTPRoute | Kind::GRPCRoute)
    }

    /// Gives the policy that all rules start from, and reports the annotations that have no effect.
    fn read_annotations(&mut self) -> Arc<Policy> {
        let honoured = if self.is_http() { record::ANNOTATIONS } else { &[] };
        let Context { options, report, .. } = &mut self.context;
        let mut policy = STANDARD.clone();
        let names = || self.route.annotations.iter().map(|(name, _)| name);
        if names().any(|name| honoured.contains(&&**name)) {
            record::read(self.route, Arc::make_mut(&mut policy), report);
        }
        let is_honoured = |name: &str| honoured.contains(&name) || name == SHARING_ANNOTATION;
        for name in names().filter(|name| !is_honoured(name)) {
            let prefix = name.split_once('/').map(|(prefix, _)| prefix);
            if prefix.is_some_and(|it| it == "lodesman" || it == options.annotations_prefix) {
                let message = format!("this annotation has no effect on {}s", self.route.kind);
                report.warn(FieldPath::annotation(name.clone()), message).help =
                    did_you_mean(name, honoured.iter().copied());
            }
        }
        policy
    }

    /// Where a rule leads, and the fault that closes the rule or one of its backends, if any.
    fn rule(
        &mut self,
        index: usize,
        rule: &gateway::Rule,
        field: &FieldPath,
        mut policy: Arc<Policy>,
    ) -> (Arc<Route>, Option<Name>) {
        let Key { namespace, name } = self.route.meta.key.clone();
        let source = Source { kind: self.route.kind.name(), namespace, name };
        let rule_name = rule.name.clone().unwrap_or_else(|| format!("rules[{index}]").into());
        let id = identity((&source, &rule_name));
        if rule.has_session_persistence {
            let message = "session persistence is not supported, so clients are not kept on a pod";
            self.context.report.warn(field.clone().field("sessionPersistence"), message);
        }
        match self.filters(id, rule, &rule.filters, field) {
            Ok(None) => {}
            Ok(filters) => Arc::make_mut(&mut policy).filters = filters,
            Err(invalid) => {
                let fault = self.note(invalid, "the rule's requests are refused");
                Arc::make_mut(&mut policy).fault = Some(fault);
            }
        }
        set_timing(rule, &mut policy);
        let (traffic, backend_fault) = self.split(id, rule, field);
        let fault = policy.fault.clone().or(backend_fault);
        let host = self.route.hostnames.first().cloned().unwrap_or_default();
        let (path, is_exact) = matches::first_path(rule);
        let route = Route {
            id,
            traffic,
            rule: Some(rule_name),
            is_grpc: self.route.kind == Kind::GRPCRoute,
            has_rules: false,
            ..Route::new(Some(source), host, path, is_exact, policy)
        };
        (Arc::new(route), fault)
    }

    /// The rule's backends with their weights, and the first fault in one of their filters.
    fn split(
        &mut self,
        id: u64,
        rule: &gateway::Rule,
        field: &FieldPath,
    ) -> (TrafficSplit, Option<Name>) {
        let (mut members, mut first_fault) = (Vec::<Member>::new(), None);
        for (index, backend) in rule.backends.iter().enumerate() {
            let field = field.clone().field("backendRefs").index(index);
            let effect = "its share of the traffic is refused";
            let mut member =
                self.member((id, index == 0), &backend.target, backend.port, &field, effect);
            match self.filters(id, rule, &backend.filters, &field) {
                Ok(filters) => member.filters = filters,
                Err(invalid) => {
                    member.fault = Some(self.note(invalid, effect));
                    first_fault = first_fault.or_else(|| member.fault.clone());
                }
            }
            members.push(member);
        }
        let otherwise = Draw::new(&members, |index| rule.backends[index].weight.into());
        let members = members.into();
        let split = TrafficSplit {
            members,
            otherwise,
            keeps_shares: true,
            ..TrafficSplit::single(id, None)
        };
        (split, first_fault)
    }

    /// Reports a fault with its effect on traffic, and gives its text for status and logs.
    fn note(&mut self, invalid: Invalid, effect: &str) -> Name {
        let Invalid { field, message } = invalid;
        let text = format!("{field}: {message}").into();
        self.context.report.error(field, message).help = Some(effect.into());
        text
    }

    fn note_unresolved(&mut self, reason: &'static str, message: &str) {
        let unmet = || Condition::unmet("ResolvedRefs", reason, message.to_owned());
        self.unresolved.get_or_insert_with(unmet);
    }
}

fn set_timing(rule: &gateway::Rule, policy: &mut Arc<Policy>) {
    if rule.request_timeout.or(rule.backend_timeout).is_some() {
        let timeouts = &mut Arc::make_mut(policy).timeouts;
        (timeouts.request, timeouts.backend_request) = (rule.request_timeout, rule.backend_timeout);
    }
    if let Some(retry) = &rule.retry {
        Arc::make_mut(policy).retry = Some(Arc::new(Retry {
            codes: retry.codes.clone(),
            attempts: retry.attempts.unwrap_or(RETRY_ATTEMPTS),
            backoff: retry.backoff.unwrap_or(RETRY_BACKOFF),
        }));
    }
}
