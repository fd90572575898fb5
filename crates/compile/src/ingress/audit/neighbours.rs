//! Passes a difference on to the other Ingresses of a host, if its cause is an annotation that
//! applies to the whole host.

use std::collections::BTreeMap;

use foldhash::HashMap;
use lodesman_objects::FieldPath;

use super::{Audit, Compatibility, Difference};
use crate::ingress::snapshot::Snapshot;

/// For each of these, the oldest Ingress that has it decides for the host.
const HOST_WIDE: [&str; 3] = ["auth-tls-secret", "server-snippet", "ssl-ciphers"];

impl Snapshot<'_> {
    pub(super) fn pass_on_to_neighbours(&self, audits: &mut [Audit]) {
        let positions: HashMap<_, _> =
            audits.iter().enumerate().map(|(at, audit)| (audit.ingress.clone(), at)).collect();
        for name in HOST_WIDE {
            let annotation = format!("{}/{name}", self.options.annotations_prefix);
            let field = FieldPath::annotation(annotation.clone());
            let mut owners: Vec<_> = (self.served.values())
                .filter(|each| each.object.annotation(&annotation).is_some())
                .filter(|each| !each.policy.canary.enabled)
                .collect();
            owners.sort_by_cached_key(|owner| owner.seniority());
            let mut owner_of = BTreeMap::new();
            for owner in owners {
                for claim in &owner.hosts {
                    owner_of.entry(&claim.name).or_insert(&owner.object.key);
                }
            }
            for (host, owner) in owner_of {
                let Some(&from) = positions.get(owner) else { continue };
                let shared: Vec<Difference> = (audits[from].differences.iter())
                    .filter(|it| it.compatibility == Compatibility::Differs)
                    .filter(|it| it.diagnostic.field == field && it.diagnostic.object.key == *owner)
                    .cloned()
                    .collect();
                for &to in self.by_host.get(host).filter_map(|key| positions.get(key)) {
                    let known = &mut audits[to].differences;
                    if !known.iter().any(|it| it.diagnostic.field == field) {
                        known.extend_from_slice(&shared);
                    }
                }
            }
        }
    }
}
