//! The router's part in the canaries of Deployments: it follows their shares, and checks their
//! annotations for `lodesman check`.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{Deployment, Diagnostic, FieldPath, Key, Kind, Name, Service};

use super::Router;
use crate::{
    canary::read_canary,
    ingress::split::grammar,
    share::Share,
    shared::{report::Reporter, store::ParsedShare},
};

impl Router {
    /// Says what a Deployment's new pods get from now on. Endpoints are replaced in place, so the
    /// table stays the same. The caller keeps the time, and passes [`Share::lapsed`] when it is up.
    pub fn set_share(&mut self, deployment: &Key, share: Option<Share>) {
        let share = share
            .map(|it| if it.stamp.is_some() { Share { until: None, ..it } } else { it.lapsed() });
        let store = &mut self.store;
        if store.shares.get(deployment).map(|parsed| &parsed.share) == share.as_ref() {
            return;
        }
        let mut touched = HashSet::default();
        if let Some(earlier) = store.shares.remove(deployment) {
            store.shares_by_pod.retain(|_, parsed| !Arc::ptr_eq(parsed, &earlier));
            touched.extend(earlier.share.pods.iter().cloned());
        }
        if let Some(share) = share {
            // The controller has checked the rules. If they still cannot be read, nobody is a tester.
            let testers = grammar::testers(&share.testers).unwrap_or_default().into();
            let parsed = Arc::new(ParsedShare { share, testers });
            for pod in &parsed.share.pods {
                store.shares_by_pod.insert(deployment.sibling(pod.clone()), parsed.clone());
                touched.insert(pod.clone());
            }
            store.shares.insert(deployment.clone(), parsed);
        }
        for (service, sets) in &self.store.endpoints {
            let mut pods = sets.iter().flat_map(|(_, set)| &set.pods);
            if service.namespace == deployment.namespace
                && pods.any(|pod| touched.contains(&pod.name))
            {
                self.backends.refresh(&self.store, service, false);
            }
        }
    }

    /// The errors and advice for the Deployments that were applied, sorted by object and field.
    pub fn check_deployments(&self) -> Vec<Diagnostic> {
        let mut by_namespace = HashMap::<&Name, Vec<Arc<Service>>>::default();
        for service in self.store.services.values() {
            by_namespace.entry(&service.key.namespace).or_default().push(service.clone());
        }
        let mut found = Vec::new();
        for deployment in self.store.deployments.values() {
            let services =
                by_namespace.get(&deployment.key.namespace).map_or(&[][..], Vec::as_slice);
            let mut report = Reporter::new(Kind::Deployment, &deployment.key);
            report.diagnostics = read_canary(deployment, services).1;
            // A file may hold a Deployment alone, and then nothing is known of its Services.
            let is_unselected = !services.is_empty()
                && !services.iter().any(|it| it.selects(&deployment.pod_labels));
            if deployment.wants_canary() && is_unselected {
                let message = "no Service selects its pods, so new revisions get no canary";
                report.warn(FieldPath::annotation(Deployment::CANARY), message);
            }
            found.append(&mut report.diagnostics);
        }
        found.sort();
        found
    }
}
