//! Finds the port that a request to explain would arrive on: that of the Ingresses, or a Gateway's.
//!
//! A real client chooses between Gateways by the address that it connects to. A URL has no such
//! address, so the choice is made by its port and host, or else by the user.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use crate::{
    connection::Connection,
    listener_id::ListenerProtocol,
    name::{QualifiedName, Source},
    table::{RouteTable, servers::ServerSet, sides::Side},
};

/// Longer lists in an error are cut off.
const MAX_LISTED: usize = 10;

/// Where a request to explain comes from, and what it is sent to.
pub struct Entrance<'a> {
    pub client: IpAddr,
    pub is_secure: bool,
    /// The URL's port, if it names one.
    pub port: Option<u16>,
    /// The request's host, in lower case.
    pub host: &'a str,
    pub gateway: Option<&'a QualifiedName>,
}

/// One port of a Gateway, or of all those that share it with the Ingresses.
type Port<'t> = (ListenerProtocol, &'t ServerSet);

impl Entrance<'_> {
    /// The connection that the proxy would have accepted, or else why there is none to choose.
    pub fn connect(&self, table: &RouteTable) -> Result<Connection, String> {
        let all: Vec<Port> =
            table.server_sets().map(|(protocol, set)| (protocol, &**set)).collect();
        let chosen = match self.gateway {
            Some(gateway) => Some(self.port_of(gateway, &all)?),
            None => self.guess(table, &all)?,
        };
        Ok(self.connection(table, chosen))
    }

    fn port_of<'t>(&self, gateway: &QualifiedName, all: &[Port<'t>]) -> Result<Port<'t>, String> {
        let is_meant =
            |it: &Source| (&it.namespace, &it.name) == (&gateway.namespace, &gateway.name);
        let own: Vec<_> = all.iter().copied().filter(|port| gateways(port).any(is_meant)).collect();
        // From files, a Gateway that has lost a shared port to an older one has a port that is not
        // bound as well. That one has all its listeners.
        match own.iter().filter(|port| self.fits(port)).min_by_key(|(_, set)| set.is_shared) {
            Some(port) => Ok(*port),
            None if all.is_empty() => Err(format!("no Gateway is served, so neither is {gateway}")),
            None if own.is_empty() => Err(format!(
                "the Gateway {gateway} is not among those that are served: {}",
                list(all.iter().flat_map(gateways).map(Source::to_string))
            )),
            None => Err(format!(
                "the Gateway {gateway} has no listener for {}; it has {}",
                self.wanted(),
                list(own.iter().map(describe))
            )),
        }
    }

    /// `None` stands for the Ingresses' port.
    fn guess<'t>(&self, table: &RouteTable, all: &[Port<'t>]) -> Result<Option<Port<'t>>, String> {
        let ingresses = self.connection(table, None);
        if ingresses.is_snippet_port {
            return Ok(None);
        }
        let is_ingress_host = table.has_host(self.host)
            && matches!(table.side_of_handshake(&ingresses, self.host), Side::Ingresses);
        let serves = |(_, set): &&Port| set.claim(self.host).is_some();
        let fitting: Vec<_> = all.iter().copied().filter(|port| self.fits(port)).collect();
        let mut serving = BTreeMap::new();
        for port in &fitting {
            if let Some((server, _)) = port.1.claim(self.host) {
                serving.entry(server.gateway.to_string()).or_insert(*port);
            }
        }
        // The Ingresses may be published on any port, so one that no Gateway uses is taken for theirs.
        if is_ingress_host && (self.number() == self.usual_port() || serving.is_empty()) {
            return Ok(None);
        }
        let (host, wanted) = (self.host, self.wanted());
        let has_rules_without_host = || table.catch_all.routes().any(|it| it.source.is_some());
        match (&Vec::from_iter(serving.values())[..], &fitting[..]) {
            ([only], _) => Ok(Some(**only)),
            ([_, _, ..], _) => Err(format!(
                "several Gateways serve {host} with {wanted}: {}; choose one with --gateway",
                list(serving.keys().cloned())
            )),
            _ if has_rules_without_host() => Ok(None),
            (_, [only]) => Ok(Some(*only)),
            (_, [_, _, ..]) => Err(format!(
                "no Gateway has a route for {host} with {wanted}; choose one with --gateway: {}",
                list(fitting.iter().flat_map(gateways).map(Source::to_string))
            )),
            _ if all.iter().any(|port| serves(&port)) => Err(format!(
                "no Gateway has a listener for {wanted}; {host} is served with {}",
                list(all.iter().filter(serves).map(describe))
            )),
            _ => Ok(None),
        }
    }

    fn connection(&self, table: &RouteTable, port: Option<Port>) -> Connection {
        let peer = (self.client, 0).into();
        let Some((protocol, set)) = port else {
            let mut connection = Connection::new(peer, self.number(), self.is_secure);
            connection.is_snippet_port = table.snippet_port(&connection).is_some();
            return match connection.is_snippet_port {
                true => connection,
                false => Connection::new(peer, self.usual_port(), self.is_secure),
            };
        };
        let is_bound_here =
            |servers: Option<&ServerSet>| servers.is_some_and(|it| std::ptr::eq(it, set));
        let bound = table.listeners().iter().find(|it| is_bound_here(it.servers.as_deref()));
        let port = bound.map_or(set.public_port, |listener| listener.id.port);
        let mut connection = Connection::new(peer, port, self.is_secure);
        connection.listener.protocol = protocol;
        set.adopt(&mut connection);
        connection
    }

    /// A TCP listener relays whatever it gets, so it suits both schemes.
    fn fits(&self, (protocol, set): &Port) -> bool {
        let own = if self.is_secure { ListenerProtocol::Https } else { ListenerProtocol::Http };
        set.public_port == self.number() && [own, ListenerProtocol::Tcp].contains(protocol)
    }

    fn wanted(&self) -> String {
        format!("{} on port {}", if self.is_secure { "HTTPS" } else { "HTTP" }, self.number())
    }

    fn number(&self) -> u16 {
        self.port.unwrap_or(self.usual_port())
    }

    fn usual_port(&self) -> u16 {
        if self.is_secure { 443 } else { 80 }
    }
}

fn gateways<'t>(port: &Port<'t>) -> impl Iterator<Item = &'t Source> + use<'t> {
    port.1.servers.values().map(|server| &server.gateway)
}

fn describe((protocol, set): &Port) -> String {
    format!("{} on port {}", format!("{protocol:?}").to_uppercase(), set.public_port)
}

/// Joins the distinct items, in order.
fn list(items: impl Iterator<Item = String>) -> String {
    let items: BTreeSet<_> = items.collect();
    let more = (items.len() > MAX_LISTED).then(|| format!("and {} more", items.len() - MAX_LISTED));
    items.into_iter().take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}
