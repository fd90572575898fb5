//! Groups the listeners of all Gateways into the ports of this process.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::{Diagnostic, ObjectRef, Protocol, Severity, gateway::Gateway};
use lodesman_route::{HostMap, Listener, ListenerProtocol, Server, ServerSet, hash::identity};

use super::{
    addresses::{Binding, transport},
    listener::{Judged, field},
};
use crate::options::Options;

/// The listeners that are served on one port.
pub(crate) struct Port {
    pub protocol: ListenerProtocol,
    /// `None` if this process has no port for them.
    pub bound: Option<u16>,
    pub servers: Arc<ServerSet>,
}

/// A listener, by its parent and its index there.
pub(super) type ListenerRef = (ObjectRef, usize);

#[derive(Default)]
pub(super) struct Ports {
    pub all: Vec<Port>,
    /// The positions in `all` of each listener's ports.
    positions: HashMap<ListenerRef, Vec<usize>>,
    /// Who has each port of this process, in words.
    taken: HashMap<(Protocol, u16), &'static str>,
}

/// A listener that wants a port.
pub(super) struct Candidate<'a> {
    pub reference: ListenerRef,
    pub listener: &'a Judged,
    pub server: &'a Arc<Server>,
}

impl Ports {
    /// `own_listeners` are those that are not any Gateway's.
    pub fn new(own_listeners: &[Listener]) -> Self {
        let taken = own_listeners.iter().map(|Listener { id, service, .. }| {
            let holder = match service {
                Some(_) => "a TCP or UDP service has its port",
                None => "the Ingresses have its port for another protocol",
            };
            ((transport(id.protocol), id.port), holder)
        });
        Self { taken: taken.collect(), ..Self::default() }
    }

    /// Adds a Gateway's listeners, with those of its ListenerSets. Older Gateways must come first.
    pub fn add<'a>(
        &mut self,
        gateway: &Gateway,
        listeners: impl Iterator<Item = Candidate<'a>>,
        options: &Options,
        diagnostics: &mut Vec<Diagnostic>,
    ) {
        let mut groups = BTreeMap::<_, (Binding, Vec<Candidate>)>::new();
        for candidate in listeners {
            let Some((protocol, binding)) = candidate.listener.place else { continue };
            let group = groups.entry((protocol, candidate.listener.terms.port));
            group.or_insert((binding, Vec::new())).1.push(candidate);
        }
        for ((protocol, port), (binding, group)) in groups {
            let (bound, losers, cause) = match binding {
                Binding::Pending => (None, Vec::new(), ""),
                Binding::Own(own) => match self.taken.get(&(transport(protocol), own)) {
                    Some(holder) => (None, group.iter().collect(), *holder),
                    None => {
                        self.taken
                            .insert((transport(protocol), own), "an older Gateway has its port");
                        (Some(own), Vec::new(), "")
                    }
                },
                Binding::Shared(_) => {
                    let losers = self.share(protocol, &group, options);
                    if losers.is_empty() {
                        continue;
                    }
                    (None, losers, "an older Gateway has its port and hostname")
                }
            };
            diagnostics.extend(losers.into_iter().map(|loser| loss(loser, cause, options)));
            let id = identity((&gateway.meta.key, &gateway.meta.uid, protocol, port));
            let set =
                ServerSet { id, public_port: port, is_shared: false, servers: HostMap::default() };
            self.all.push(Port { protocol, bound, servers: Arc::new(set) });
            group.iter().for_each(|candidate| self.place(self.all.len() - 1, candidate));
        }
    }

    /// Puts a listener's new server on its ports, and returns whether that changes any.
    pub fn refresh(&mut self, listener: &ListenerRef, server: &Arc<Server>) -> bool {
        let mut differs = false;
        for position in self.positions.get(listener).into_iter().flatten() {
            let set = &mut self.all[*position].servers;
            if !has(set, server) {
                Arc::make_mut(set).servers.set(&server.hostname, Some(server.clone()));
                differs = true;
            }
        }
        differs
    }

    /// Whether the table would be the same with both.
    pub fn is_same(&self, other: &Self) -> bool {
        let outline = |Port { protocol, bound, servers: set }: &Port| {
            (*protocol, *bound, set.id, set.public_port, set.servers.values().count())
        };
        self.all.iter().map(outline).eq(other.all.iter().map(outline))
            && self.all.iter().zip(&other.all).all(|(one, other)| {
                one.servers.servers.values().all(|server| has(&other.servers, server))
            })
    }

    /// Adds listeners to the Ingresses' port, and returns those whose hostname is there already.
    fn share<'g, 'a>(
        &mut self,
        protocol: ListenerProtocol,
        group: &'g [Candidate<'a>],
        options: &Options,
    ) -> Vec<&'g Candidate<'a>> {
        let mut losers = Vec::new();
        for candidate in group {
            let known =
                self.all.iter().position(|it| it.servers.is_shared && it.protocol == protocol);
            let position = known.unwrap_or_else(|| {
                let is_http = protocol == ListenerProtocol::Http;
                let bound = Some(if is_http { options.http_port } else { options.https_port });
                // Its id is always the same, since no Gateway has this port to itself.
                let (public_port, servers) = (candidate.listener.terms.port, HostMap::default());
                let set = ServerSet { id: 0, public_port, is_shared: true, servers };
                self.all.push(Port { protocol, bound, servers: Arc::new(set) });
                self.all.len() - 1
            });
            match self.all[position].servers.servers.named(&candidate.server.hostname) {
                Some(_) => losers.push(candidate),
                None => self.place(position, candidate),
            }
        }
        losers
    }

    fn place(&mut self, position: usize, Candidate { reference, server, .. }: &Candidate) {
        let set = Arc::make_mut(&mut self.all[position].servers);
        set.servers.set(&server.hostname, Some(Arc::clone(server)));
        self.positions.entry(reference.clone()).or_default().push(position);
    }
}

fn has(set: &ServerSet, server: &Arc<Server>) -> bool {
    set.servers.named(&server.hostname).is_some_and(|known| Arc::ptr_eq(known, server))
}

fn loss(
    Candidate { reference: (parent, index), .. }: &Candidate,
    cause: &str,
    options: &Options,
) -> Diagnostic {
    let message = format!("{cause}, so this listener is not served");
    let help = match options.from_files {
        true => "this holds only for files: in a cluster each Gateway has its own address",
        false => {
            "two Gateways' Services lead to one port of the proxies; delete this one's Service"
        }
    };
    let warning = Diagnostic::new(Severity::Warning, parent.clone(), field(*index), message);
    Diagnostic { help: Some(help.into()), ..warning }
}
