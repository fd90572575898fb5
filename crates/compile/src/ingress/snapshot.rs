//! A read-only view of all compiled Ingresses, for the checks that look at several at once.

use std::sync::Arc;

use foldhash::HashMap;
use lodesman_objects::{Key, Name};
use lodesman_route::{
    Route, RouteTable,
    table::{HostTls, NginxRules, Paths},
};

use super::{compiler::Compiled, settings::IngressSettings};
use crate::{
    options::Options,
    shared::{index::Index, store::Store},
};

pub(crate) struct Snapshot<'a> {
    pub options: &'a Options,
    pub settings: &'a IngressSettings,
    pub store: &'a Store,
    /// The Ingresses of our class.
    pub served: &'a HashMap<Key, Compiled>,
    pub by_host: &'a Index<Name>,
    pub table: &'a RouteTable,
}

/// The parts of a host that Ingresses have made. Such a host always has nginx's kind of rules.
#[derive(Clone, Copy)]
pub(crate) struct IngressHost<'a> {
    pub tls: &'a HostTls,
    pub closed_by: Option<&'a Name>,
    pub paths: &'a Paths,
    pub server: &'a Option<Arc<Route>>,
}

impl<'a> Snapshot<'a> {
    /// The host whose rules have exactly this name.
    pub fn host(&self, name: &str) -> Option<IngressHost<'a>> {
        let host = self.table.named_host(name)?;
        let NginxRules { paths, server, .. } = host.nginx()?;
        Some(IngressHost { tls: &host.tls, closed_by: host.closed_by.as_ref(), paths, server })
    }
}
