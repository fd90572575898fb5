//! Gives each BackendTLSPolicy its status. Its ancestors are the Gateways that accept a route to a
//! Service that it targets.

use lodesman_objects::{
    FieldPath, Key, Kind, ObjectRef,
    gateway::{GROUP, ParentRef, Reference},
};

use super::{Environment, Gateways, Stale, targets};
use crate::{
    gateway::{
        backend_tls,
        status::{Status, StatusBody},
    },
    shared::{findings::Stage, report::Reporter},
};

/// The API allows no more in a status.
const MOST_ANCESTORS: usize = 16;

impl Gateways {
    /// Replaces one route's pairs of a policy and a Gateway.
    pub(super) fn replace_ancestry(
        &mut self,
        earlier: &[(Key, Key)],
        pairs: &[(Key, Key)],
        stale: &mut Stale,
    ) {
        for (policy, gateway) in pairs {
            let gateways = self.ancestors.entry(policy.clone()).or_default();
            let count = gateways.entry(gateway.clone()).or_default();
            *count += 1;
            stale.policies.extend((*count == 1).then(|| policy.clone()));
        }
        for (policy, gateway) in earlier {
            let Some(gateways) = self.ancestors.get_mut(policy) else { continue };
            if let Some(count) = gateways.get_mut(gateway).filter(|count| **count > 1) {
                *count -= 1;
                continue;
            }
            gateways.remove(gateway);
            if gateways.is_empty() {
                self.ancestors.remove(policy);
            }
            stale.policies.insert(policy.clone());
        }
    }

    pub(super) fn judge_policy(&mut self, key: &Key, env: &mut Environment) {
        let object = ObjectRef::new(Kind::BackendTLSPolicy, key.clone());
        let (mut report, mut needs, mut status) =
            (Reporter::new(object.kind, key), Vec::new(), None);
        let gateways = self.ancestors.get(key);
        // In a cluster, a policy without an ancestor of ours may be meant for another controller.
        if let Some(policy) = env.store.gateway.tls_policies.get(key)
            && (gateways.is_some() || env.options.from_files)
        {
            let conditions = backend_tls::judge(policy, env.store, &mut report);
            needs = backend_tls::needs(policy);
            needs.extend(targets(policy));
            status = gateways.map(|gateways| {
                if gateways.len() > MOST_ANCESTORS {
                    let message = format!(
                        "its status lists only {MOST_ANCESTORS} of the Gateways that it holds for"
                    );
                    report.warn(FieldPath::default(), message);
                }
                let listed = gateways.keys().take(MOST_ANCESTORS);
                let ancestors = listed.map(|it| (ancestor(it), conditions.clone())).collect();
                Status::of(&policy.meta, StatusBody::Policy { ancestors })
            });
        }
        let earlier = self.policy_needs.remove(key).unwrap_or_default();
        self.replace_needs(&object, (&earlier, &needs), env);
        self.policy_needs.extend((!needs.is_empty()).then(|| (key.clone(), needs)));
        self.statuses.set(&object, status);
        env.findings.replace(Stage::Gateway(object), report.diagnostics);
    }
}

fn ancestor(gateway: &Key) -> ParentRef {
    let target = Reference {
        group: GROUP.into(),
        kind: Kind::Gateway.name().into(),
        namespace: Some(gateway.namespace.clone()),
        name: gateway.name.clone(),
    };
    ParentRef { target, section: None, port: None }
}
