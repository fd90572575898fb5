//! Judges one listener by itself: its protocol, port, kinds of routes and TLS. `conflicts` then
//! compares it with the others on its port.

mod tls;

use foldhash::HashMap;
use lodesman_objects::{
    FieldPath, Kind, Name, ObjectRef,
    gateway::{GROUP, Listener, ListenerProtocol as Written, Namespaces},
};
use lodesman_route::{ListenerProtocol, ServerTls};

use super::{
    addresses::{Binding, Network},
    credentials::{ClientCheck, Credentials},
    status::{Condition, ListenerStatus},
};
use crate::shared::report::{Reporter, did_you_mean};

/// The message of ResolvedRefs when it is true.
pub(super) const RESOLVED: &str = "all references are resolved";

/// What decides whether a route attaches to a listener.
#[derive(Clone, PartialEq)]
pub(super) struct Terms {
    pub name: Name,
    /// Empty for TCP and UDP, which have no hostnames.
    pub hostname: Name,
    pub port: u16,
    pub kinds: Vec<Kind>,
    pub namespaces: Namespaces,
}

pub(super) struct Judged {
    pub terms: Terms,
    /// `None` if the listener is not served at all. One that is merely broken has a place, so that
    /// its requests do not fall to a listener with a wider hostname.
    pub place: Option<(ListenerProtocol, Binding)>,
    pub tls: ServerTls,
    /// It can serve, by what the objects say. A last good certificate does not count here, because
    /// not every replica has it.
    pub is_valid: bool,
    /// Accepted, if it is false.
    pub refusal: Option<Condition>,
    /// ResolvedRefs, if it is false.
    pub unresolved: Option<Condition>,
    pub is_conflicted: bool,
    /// Another TLS listener on the port has some of its names.
    pub overlaps: bool,
    client_check: Option<(u64, bool)>,
}

/// Judges the listeners of one Gateway and of its ListenerSets.
pub(super) struct Judge<'a> {
    pub network: Network<'a>,
    pub credentials: Credentials<'a>,
    /// By port, for those that have an HTTPS listener.
    pub client_checks: HashMap<u16, Option<ClientCheck>>,
}

/// The protocol of the port that serves such a listener.
pub(super) fn served_as(protocol: &Written) -> Option<ListenerProtocol> {
    match protocol {
        Written::Http => Some(ListenerProtocol::Http),
        Written::Https | Written::Tls => Some(ListenerProtocol::Https),
        Written::Tcp => Some(ListenerProtocol::Tcp),
        Written::Udp => Some(ListenerProtocol::Udp),
        Written::Other(_) => None,
    }
}

pub(super) fn field(index: usize) -> FieldPath {
    FieldPath::root("spec").field("listeners").index(index)
}

impl Judge<'_> {
    pub fn listener(
        &mut self,
        owner: &ObjectRef,
        (index, listener): (usize, &Listener),
        report: &mut Reporter,
    ) -> Judged {
        let mut judged = Judged::new(listener, index, report);
        let Some(protocol) = served_as(&listener.protocol) else { return judged };
        match self.network.bind(protocol, listener.port) {
            Ok(binding) => judged.place = Some((protocol, binding)),
            Err(cause) => {
                report.error(field(index).field("port"), &cause);
                judged.refuse("PortUnavailable", cause);
            }
        }
        if protocol == ListenerProtocol::Https {
            self.tls(owner, (listener, field(index).field("tls")), &mut judged, report);
        }
        judged
    }
}

impl Judged {
    /// Looks at the protocol and the kinds of routes.
    fn new(listener: &Listener, index: usize, report: &mut Reporter) -> Self {
        let has_hostname = !matches!(listener.protocol, Written::Tcp | Written::Udp);
        let mut judged = Self {
            terms: Terms {
                name: listener.name.clone(),
                hostname: if has_hostname { listener.hostname.clone() } else { "".into() },
                port: listener.port,
                kinds: Vec::new(),
                namespaces: listener.allowed_namespaces.clone(),
            },
            place: None,
            tls: ServerTls::None,
            is_valid: true,
            refusal: None,
            unresolved: None,
            is_conflicted: false,
            overlaps: false,
            client_check: None,
        };
        let fitting: &[Kind] = match &listener.protocol {
            Written::Http | Written::Https => &[Kind::HTTPRoute, Kind::GRPCRoute],
            Written::Tls => &[Kind::TLSRoute],
            Written::Tcp => &[Kind::TCPRoute],
            Written::Udp => &[Kind::UDPRoute],
            Written::Other(name) => {
                let message = format!("the protocol {name:?} is not supported");
                report.error(field(index).field("protocol"), &message).help =
                    did_you_mean(name, ["HTTP", "HTTPS", "TLS", "TCP", "UDP"]);
                judged.refuse("UnsupportedProtocol", message);
                return judged;
            }
        };
        let is_named =
            |kind: &Kind, (group, name): &(Name, Name)| **group == *GROUP && **name == *kind.name();
        let written = &listener.allowed_kinds;
        for (position, entry) in written.iter().enumerate() {
            if !fitting.iter().any(|kind| is_named(kind, entry)) {
                let (group, name) = entry;
                let message =
                    format!("this listener cannot have routes of the kind {group}/{name}");
                let names = Vec::from_iter(fitting.iter().map(|kind| kind.name())).join(" and ");
                let field = field(index).field("allowedRoutes").field("kinds").index(position);
                report.error(field, &message).help = Some(format!("its protocol takes {names}"));
                judged.note(Some(Condition::unmet("ResolvedRefs", "InvalidRouteKinds", message)));
            }
        }
        let is_allowed =
            |kind: &Kind| written.is_empty() || written.iter().any(|entry| is_named(kind, entry));
        judged.terms.kinds = fitting.iter().copied().filter(is_allowed).collect();
        judged.is_valid = !judged.terms.kinds.is_empty();
        judged
    }

    /// Of several reasons, the first is kept.
    pub fn refuse(&mut self, reason: &'static str, message: String) {
        self.is_valid = false;
        self.refusal.get_or_insert_with(|| Condition::unmet("Accepted", reason, message));
    }

    pub fn is_pending(&self) -> bool {
        self.is_valid && matches!(self.place, Some((_, Binding::Pending)))
    }

    /// Its routes are counted later.
    pub fn status(&self) -> ListenerStatus {
        let unmet = |reason, message: &'static str| Condition::unmet("Programmed", reason, message);
        let conflict = self.refusal.as_ref().filter(|_| self.is_conflicted);
        let programmed = match conflict {
            Some(conflict) => Condition { kind: "Programmed", ..conflict.clone() },
            None if !self.is_valid => unmet("Invalid", "the listener is not valid"),
            None if self.place.is_none() => unmet("Invalid", "the Gateway is not accepted"),
            None if self.is_pending() => unmet("Pending", "the Gateway's Service lacks the port"),
            None => Condition::met("Programmed", "the listener is served"),
        };
        let mut conditions = vec![
            self.refusal.clone().unwrap_or(Condition::met("Accepted", "the listener is accepted")),
            programmed,
            self.unresolved.clone().unwrap_or(Condition::met("ResolvedRefs", RESOLVED)),
            match conflict {
                Some(it) => Condition { kind: "Conflicted", is_true: true, ..it.clone() },
                None => Condition::unmet("Conflicted", "NoConflicts", "no listener is in its way"),
            },
        ];
        if self.overlaps {
            let message = "another listener on its port matches some of its names; a request that comes on that one's connection gets 421";
            let overlap = Condition::met("OverlappingTLSConfig", message);
            conditions.push(Condition { reason: "OverlappingHostnames", ..overlap });
        }
        let Terms { name, kinds, .. } = self.terms.clone();
        ListenerStatus { name, supported_kinds: kinds, attached_routes: 0, conditions }
    }

    fn note(&mut self, unresolved: Option<Condition>) {
        self.unresolved = self.unresolved.take().or(unresolved);
    }
}
