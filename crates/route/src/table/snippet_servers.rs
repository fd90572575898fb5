//! The `server` blocks of the ConfigMap's `http-snippet`, which only redirect or answer.
//!
//! One either has a port of its own, on which no Ingress is ever served, or takes some host names
//! on the Ingresses' ports.

use std::{collections::BTreeMap, sync::Arc};

use super::{RouteTable, host::Host};
use crate::{budget::StepLimit, connection::Connection, template::map::TextKeys};

#[derive(Debug, Default)]
pub struct SnippetServers {
    /// Those on the Ingresses' two ports.
    pub http: ServerList,
    pub https: ServerList,
    /// Those on ports of their own, which speak plain HTTP.
    pub ports: BTreeMap<u16, ServerList>,
}

/// The servers of one port.
#[derive(Debug, Default)]
pub struct ServerList {
    pub hosts: Vec<Arc<Host>>,
    /// Leads to an index into `hosts`.
    pub names: TextKeys,
    /// On a port of their own, the index of the server that takes all other names.
    pub default: usize,
    /// On a port of their own, clients begin each connection with a PROXY protocol header.
    pub expects_proxy_header: bool,
}

impl RouteTable {
    /// Whether a new connection begins with a PROXY protocol header.
    pub fn expects_proxy_header(&self, connection: &Connection) -> bool {
        match connection.is_snippet_port {
            true => self.snippet_port(connection).is_some_and(|it| it.expects_proxy_header),
            false => self.settings.forwarding.uses_proxy_protocol,
        }
    }

    /// The host that serves a name on this connection. `None` means that the connection was made to
    /// a snippet's port that has since been closed.
    #[inline]
    pub(crate) fn host_on(
        &self,
        connection: &Connection,
        name: &str,
    ) -> Result<Option<&Host>, StepLimit> {
        match self.snippet_servers.is_some() || connection.is_snippet_port {
            true => self.host_among_snippets(connection, name),
            false => Ok(Some(self.host(name))),
        }
    }

    /// The servers of the connection's port, if that is one of their own.
    pub(crate) fn snippet_port(&self, connection: &Connection) -> Option<&ServerList> {
        let servers = self.snippet_servers.as_ref().filter(|_| !connection.is_secure)?;
        servers.ports.get(&connection.listener.port)
    }

    fn host_among_snippets(
        &self,
        connection: &Connection,
        name: &str,
    ) -> Result<Option<&Host>, StepLimit> {
        let search = |list: &ServerList| Ok(list.names.find(name.as_bytes())?.map(|it| it.index));
        if connection.is_snippet_port {
            let Some(list) = self.snippet_port(connection) else { return Ok(None) };
            return Ok(list.hosts.get(search(list)?.unwrap_or(list.default)).map(|it| &**it));
        }
        let Some(servers) = &self.snippet_servers else { return Ok(Some(self.host(name))) };
        let list = if connection.is_secure { &servers.https } else { &servers.http };
        // The snippet comes first in nginx's configuration, so it wins any tie. Only an Ingress's
        // exact name beats one of its wildcards or expressions.
        let index = match list.names.exact(name.as_bytes()) {
            _ if list.hosts.is_empty() => None,
            None if self.exact.contains_key(name) || self.aliases.exact(name).is_some() => None,
            None => search(list)?,
            exact => exact,
        };
        let own = index.and_then(|index| list.hosts.get(index));
        Ok(Some(own.map_or_else(|| self.host(name), |host| &**host)))
    }
}
