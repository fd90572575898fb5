//! Finds the listeners that cannot be told apart from others on their port.
//!
//! Objects come in order of precedence: a Gateway, and then its ListenerSets from the oldest. A
//! listener gives way to those of an earlier object. Within one object nobody wins.

use foldhash::HashMap;
use lodesman_objects::{Name, Protocol};
use lodesman_route::ListenerProtocol;

use super::{
    addresses::transport,
    hostnames,
    listener::{Judged, field},
};
use crate::shared::report::Reporter;

/// The listeners that are on the ports of one address.
#[derive(Default)]
pub(super) struct Claims(HashMap<(Protocol, u16), PortClaims>);

#[derive(Default)]
struct PortClaims {
    protocols: Vec<ListenerProtocol>,
    /// How many listeners have each hostname.
    hostnames: HashMap<Name, usize>,
}

impl Claims {
    /// Adds the listeners of one object, and takes the place from those that conflict.
    pub fn settle(&mut self, listeners: &mut [Judged], report: &mut Reporter) {
        self.refuse(listeners, false, report);
        for listener in &*listeners {
            let Some((protocol, _)) = listener.place else { continue };
            let port = self.0.entry((transport(protocol), listener.terms.port)).or_default();
            if !port.protocols.contains(&protocol) {
                port.protocols.push(protocol);
            }
            *port.hostnames.entry(listener.terms.hostname.clone()).or_default() += 1;
        }
        // These keep their claims, so that a bad edit hands no hostname to a later object.
        self.refuse(listeners, true, report);
    }

    fn refuse(&self, listeners: &mut [Judged], are_counted: bool, report: &mut Reporter) {
        let other = match are_counted {
            true => "another of these listeners",
            false => "a listener that has precedence",
        };
        for (index, listener) in listeners.iter_mut().enumerate() {
            let (Some((protocol, _)), number) = (listener.place, listener.terms.port) else {
                continue;
            };
            let Some(port) = self.0.get(&(transport(protocol), number)) else { continue };
            let count = port.hostnames.get(&listener.terms.hostname).copied().unwrap_or_default();
            let (reason, what) = match protocol {
                _ if port.protocols.iter().any(|it| *it != protocol) => {
                    ("ProtocolConflict", " with another protocol")
                }
                _ if count <= usize::from(are_counted) => continue,
                ListenerProtocol::Tcp | ListenerProtocol::Udp => ("ProtocolConflict", ""),
                _ => ("HostnameConflict", " with the same hostname"),
            };
            let message = format!("{other} is on port {number}{what}");
            report.error(field(index), &message).help = Some("this one is not served".into());
            (listener.place, listener.refusal, listener.is_conflicted) = (None, None, true);
            listener.refuse(reason, message);
        }
    }
}

/// Marks the TLS listeners that have some names in common with another on their port.
pub(super) fn mark_overlaps<'a>(listeners: impl Iterator<Item = &'a mut Judged>) {
    let has_tls = |it: &&mut Judged| matches!(it.place, Some((ListenerProtocol::Https, _)));
    let mut listeners: Vec<_> = listeners.filter(has_tls).collect();
    // Without its `*`, a wildcard is what the names below it end with.
    let ends =
        listeners.iter().map(|it| (it.terms.port, it.terms.hostname.trim_start_matches('*')));
    let positions: HashMap<_, _> = ends.zip(0..).collect();
    let mut overlapping = Vec::<usize>::new();
    for (&(port, end), &position) in &positions {
        for wider in hostnames::parents(end).chain([""]).filter(|wider| *wider != end) {
            overlapping
                .extend(positions.get(&(port, wider)).iter().flat_map(|it| [position, **it]));
        }
    }
    overlapping.into_iter().for_each(|position| listeners[position].overlaps = true);
}
