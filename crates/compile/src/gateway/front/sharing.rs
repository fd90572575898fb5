//! Knows which routes have which names on the address that Gateways share with the Ingresses.

use lodesman_objects::{Name, gateway::Route};

use super::Gateways;
use crate::gateway::hostnames;

impl Gateways {
    /// Notes that these hosts or aliases of Ingresses have changed.
    pub fn mark_ingress_names<'n>(&mut self, names: impl Iterator<Item = &'n Name>) {
        let (index, stale) = (&self.by_shared_name, &mut self.stale.attachments);
        for name in names {
            if !name.contains(['*', '~']) {
                stale.extend(index.get(name).cloned());
                continue;
            }
            // An alias such as `shop.*` or an expression may match any name.
            let may_match = |it: &&Name| !name.starts_with("*.") || hostnames::covers(name, it);
            stale.extend(index.entries().filter(may_match).flat_map(|it| index.get(it)).cloned());
        }
    }

    /// The hostnames that routes ask for there.
    pub fn shared_names(&self) -> impl Iterator<Item = &Name> {
        self.by_shared_name.entries()
    }

    /// The routes that serve this very hostname there, each with the namespace of its listener.
    pub fn holders(&self, name: &Name) -> Vec<(&Route, &Name)> {
        let mut holders = Vec::new();
        for route in self.by_shared_name.get(name).filter_map(|route| self.routes.get(route)) {
            let served = route.shared.iter().filter(|(shared, _)| shared == name);
            holders.extend(served.filter_map(|(_, it)| Some((&*route.object, it.as_ref()?))));
        }
        holders
    }
}
