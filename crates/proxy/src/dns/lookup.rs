//! Looks up one name as the C library would: in `/etc/hosts`, and then under each search domain.
//!
//! hickory can walk the search domains too, but it reports only the last error. An outage could
//! then pass for a name that does not exist, and cost that name its last good answer.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, UdpSocket},
    path::PathBuf,
    time::{Duration, Instant},
};

use hickory_resolver::{
    Hosts, TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts},
    net::runtime::TokioRuntimeProvider,
    proto::{
        op::Query,
        rr::{Name, RecordType},
    },
    system_conf::parse_resolv_conf,
};

const SYSTEM_FILE: &str = "/etc/resolv.conf";

/// Where names are looked up.
#[derive(Clone, Debug, Default)]
pub struct DnsConfig {
    /// `None` is the system's file.
    pub resolv_conf: Option<PathBuf>,
    /// The name servers' port, which that file cannot give. `None` is 53.
    pub port: Option<u16>,
}

pub(super) struct Lookup {
    dns: TokioResolver,
    hosts: Hosts,
    search: Vec<Name>,
    ndots: usize,
}

pub(super) enum LookupResult {
    /// At least one address, and the TTL.
    Found(Vec<IpAddr>, Duration),
    /// The name servers say that there is no address.
    Missing,
    Failed(String),
}

impl Lookup {
    pub fn new(own: &DnsConfig) -> io::Result<Self> {
        let read = |path| {
            let bytes = fs::read(path)?;
            parse_resolv_conf(without_bad_domains(&encoding_rs::UTF_8.decode(&bytes).0))
                .map_err(io::Error::other)
        };
        let (config, mut options) = match &own.resolv_conf {
            Some(path) => read(path.clone())?,
            // Without a usable file, the C library asks this machine too.
            None => read(SYSTEM_FILE.into()).unwrap_or_else(|cause| {
                tracing::warn!(
                    "cannot use {SYSTEM_FILE}, so names are looked up at 127.0.0.1: {cause}"
                );
                let local = NameServerConfig::udp_and_tcp(Ipv4Addr::LOCALHOST.into());
                (ResolverConfig::from_name_servers(vec![local]), ResolverOpts::default())
            }),
        };
        let (_, search, mut servers) = config.into_parts();
        for connection in servers.iter_mut().flat_map(|server| &mut server.connections) {
            connection.port = own.port.unwrap_or(connection.port);
        }
        // The caller keeps the answers and bounds the lookups.
        (options.cache_size, options.max_active_requests) = (0, 1024);
        options.use_hosts_file = ResolveHosts::Never;
        let (ndots, config) = (options.ndots, ResolverConfig::from_name_servers(servers));
        let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let dns = builder.with_options(options).build().map_err(io::Error::other)?;
        Ok(Self { dns, hosts: Hosts::from_system().unwrap_or_default(), search, ndots })
    }

    pub async fn search(&self, host: &str) -> LookupResult {
        let Ok(name) = Name::from_str_relaxed(host) else { return LookupResult::Missing };
        for kind in [RecordType::A, RecordType::AAAA] {
            let listed = self.hosts.lookup_static_host(&Query::query(name.clone(), kind));
            if let Some(found) = listed.as_ref().and_then(found) {
                return found;
            }
        }
        let mut outcome = LookupResult::Missing;
        for candidate in self.candidates(name) {
            match self.ask(candidate).await {
                found @ LookupResult::Found(..) => return found,
                failed @ LookupResult::Failed(_) => outcome = failed,
                LookupResult::Missing => {}
            }
        }
        outcome
    }

    /// The full names that `name` may stand for, in the order in which they are tried.
    fn candidates(&self, mut name: Name) -> Vec<Name> {
        let domains = self.search.iter().filter(|_| !name.is_fqdn());
        let mut all: Vec<_> =
            domains.filter_map(|domain| name.clone().append_domain(domain).ok()).collect();
        let place = if usize::from(name.num_labels()) > self.ndots { 0 } else { all.len() };
        name.set_fqdn(true);
        all.insert(place, name);
        all
    }

    /// Asks for IPv4 addresses, and for IPv6 only if none of those is usable. Requests go to all
    /// addresses in turn, so the list must not include a family that the pod cannot reach.
    async fn ask(&self, name: Name) -> LookupResult {
        let mut outcome = LookupResult::Missing;
        for kind in [RecordType::A, RecordType::AAAA] {
            match self.dns.lookup(name.clone(), kind).await.map(|answer| found(&answer)) {
                Ok(Some(LookupResult::Found(addresses, ttl)))
                    if addresses.iter().any(has_route) =>
                {
                    return LookupResult::Found(addresses, ttl);
                }
                Ok(Some(unreachable)) => outcome = unreachable,
                Ok(None) => {}
                Err(error) if error.is_nx_domain() => break,
                Err(error) if error.is_no_records_found() => {}
                Err(error) => return LookupResult::Failed(error.to_string()),
            }
        }
        outcome
    }
}

/// Drops each search domain that is no valid name. The C library passes over those, whereas hickory
/// would refuse the whole file.
fn without_bad_domains(text: &str) -> String {
    let clean = |line: &str| match line.split_whitespace().collect::<Vec<_>>().split_first() {
        Some((&keyword @ ("search" | "domain"), domains)) => {
            let valid = domains.iter().filter(|domain| Name::from_str_relaxed(domain).is_ok());
            let valid: Vec<_> = valid.copied().collect();
            (!valid.is_empty()).then(|| format!("{keyword} {}\n", valid.join(" ")))
        }
        _ => Some(format!("{line}\n")),
    };
    text.lines().filter_map(clean).collect()
}

fn found(answer: &hickory_resolver::lookup::Lookup) -> Option<LookupResult> {
    let addresses: Vec<_> = answer.answers().iter().filter_map(|it| it.data.ip_addr()).collect();
    let ttl = answer.valid_until().saturating_duration_since(Instant::now());
    (!addresses.is_empty()).then_some(LookupResult::Found(addresses, ttl))
}

/// Connecting a UDP socket sends nothing. It only consults the routing table.
fn has_route(address: &IpAddr) -> bool {
    let any = if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
    UdpSocket::bind(any).and_then(|socket| socket.connect((*address, 9))).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_search_domain_costs_only_itself() {
        let text = "nameserver 192.0.2.53\ndomain a..b\nsearch a..b good.test -bad.local\n";
        let (config, _) = parse_resolv_conf(without_bad_domains(text)).unwrap();
        let (_, search, servers) = config.into_parts();
        assert_eq!(servers[0].ip, Ipv4Addr::new(192, 0, 2, 53));
        assert_eq!(search[0].to_string().trim_end_matches('.'), "good.test");
    }
}
