//! Gives the `server` blocks of the ConfigMap's `http-snippet` their ports and host names.

use std::sync::Arc;

use lodesman_objects::{FieldPath, Kind, Reason};
use lodesman_route::{
    Listener, ListenerProtocol,
    table::{Host, ServerList, SnippetServers},
};

use super::Router;
use crate::{
    ingress::{
        merge::server::standalone_host,
        settings::servers::{Listen, SnippetServer},
    },
    shared::report::Reporter,
};

/// The port that a `listen` stands for.
enum Place {
    Http,
    Https,
    Own(u16),
}

impl Router {
    /// `None` if the snippet has no server that can be served.
    pub(super) fn snippet_servers(&self, report: &mut Reporter) -> Option<Arc<SnippetServers>> {
        let (servers, mut all) = (&self.settings.snippets.servers, SnippetServers::default());
        for server in servers.iter() {
            let name = server.names.first().cloned().unwrap_or_default();
            let host = Arc::new(standalone_host(&name, server.block.as_ref(), &self.settings));
            for listen in &server.listens {
                // A server that is not honoured keeps its names on a port of its own, so that they
                // do not fall to another server. It takes none from the Ingresses.
                let list = match (self.place(listen), &server.block) {
                    (Ok(Place::Own(port)), _) => all.ports.entry(port).or_default(),
                    (_, None) => continue,
                    (Ok(Place::Http), _) => &mut all.http,
                    (Ok(Place::Https), _) => &mut all.https,
                    (Err(cause), _) => {
                        refuse(listen.port, cause, report);
                        continue;
                    }
                };
                add(list, server, listen, &host);
            }
        }
        all.ports.retain(|_, list| list.hosts.iter().any(|host| host.closed_by.is_none()));
        let has_any = [&all.http, &all.https].iter().any(|list| !list.hosts.is_empty());
        (has_any || !all.ports.is_empty()).then(|| Arc::new(all))
    }

    /// Adds the ports that the servers have to themselves, unless a TCP service has them.
    pub(super) fn add_snippet_listeners(&self, listeners: &mut Vec<Listener>) -> Option<Reporter> {
        let servers = self.table.snippet_servers.as_ref()?;
        let mut report = Reporter::new(Kind::ConfigMap, self.options.configmap.as_ref()?);
        for &port in servers.ports.keys() {
            let is_rival =
                |it: &Listener| it.id.port == port && it.id.protocol == ListenerProtocol::Tcp;
            match listeners.iter().any(is_rival) {
                true => refuse(port, "a TCP service has that port", &mut report),
                false => listeners.push(Listener::http(port)),
            }
        }
        Some(report)
    }

    /// 80 and 443 always mean the Ingresses' ports, since a snippet that was written for
    /// ingress-nginx's defaults is meant to work whatever the flags say.
    fn place(&self, listen: &Listen) -> Result<Place, &'static str> {
        let place = match listen.port {
            port if port == self.options.http_port => Place::Http,
            port if port == self.options.https_port || port == 443 => Place::Https,
            80 => Place::Http,
            port => Place::Own(port),
        };
        let lacks_header =
            listen.expects_proxy_header && !self.settings.forwarding.uses_proxy_protocol;
        match place {
            Place::Http | Place::Own(_) if listen.is_secure => {
                Err("`ssl` works only on the HTTPS port")
            }
            Place::Http | Place::Https if lacks_header => {
                Err("`proxy_protocol` on the Ingresses' ports needs `use-proxy-protocol`")
            }
            Place::Http | Place::Https if listen.is_default => {
                Err("the Ingresses have the `default_server` of their ports")
            }
            place => Ok(place),
        }
    }
}

fn add(list: &mut ServerList, server: &SnippetServer, listen: &Listen, host: &Arc<Host>) {
    // A server usually listens twice on a port, for IPv4 and for IPv6.
    if !list.hosts.last().is_some_and(|last| Arc::ptr_eq(last, host)) {
        let index = list.hosts.len();
        list.hosts.push(host.clone());
        list.names.are_hostnames = true;
        // The names have been checked. As in nginx, the first server to claim one keeps it.
        server.names.iter().for_each(|name| drop(list.names.insert(name, index)));
        server.expressions.iter().for_each(|it| list.names.push_expression(it.clone(), index));
    }
    if listen.is_default {
        list.default = list.hosts.len() - 1;
    }
    list.expects_proxy_header |= listen.expects_proxy_header;
}

fn refuse(port: u16, cause: &str, report: &mut Reporter) {
    let message = format!("a `server` is not served on port {port}: {cause}");
    report.warn(FieldPath::root("data").field("http-snippet"), message).reason =
        Reason::NotHonoured;
}
