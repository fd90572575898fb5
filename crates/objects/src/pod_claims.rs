//! Makes the claims that belong to one pod and that no API server has stored yet.

use std::sync::Arc;

use crate::{
    Name, Pod,
    devices::{ClaimSource, ClaimSpec, ResourceClaim},
};

impl ResourceClaim {
    /// An unallocated claim that belongs to `pod`, and is not stored anywhere yet.
    pub fn owned_by(pod: &Pod, name: impl Into<Name>, spec: Arc<ClaimSpec>) -> Self {
        Self {
            key: pod.key.sibling(name),
            uid: None,
            version: None,
            is_terminating: false,
            is_protected: false,
            owner: Some((pod.key.name.clone(), pod.uid.clone().unwrap_or_default())),
            is_for_extended_resources: false,
            spec,
            allocation: None,
            reserved_for: Box::default(),
            true_conditions: Box::default(),
        }
    }
}

impl Pod {
    /// Makes a claim for each entry of `spec.resourceClaims` that has a template, and names it in
    /// [`generated_claims`](Self::generated_claims). `spec_of` gets the names of the entry and of
    /// its template. If it returns `None`, that entry is left as it is.
    pub fn generate_claims(
        &mut self,
        mut spec_of: impl FnMut(&Name, &Name) -> Option<Arc<ClaimSpec>>,
    ) -> Vec<Arc<ResourceClaim>> {
        let (mut statuses, mut claims) = (self.generated_claims.to_vec(), Vec::new());
        for entry in &self.spec.resource_claims {
            let ClaimSource::Template(template) = &entry.source else { continue };
            let Some(spec) = spec_of(&entry.name, template) else { continue };
            // No written name has a slash, so this one cannot be taken.
            let name = format!("{}/{}", self.key.name, entry.name);
            let claim = ResourceClaim::owned_by(self, name, spec);
            statuses.retain(|(each, _)| *each != entry.name);
            statuses.push((entry.name.clone(), Some(claim.key.name.clone())));
            claims.push(Arc::new(claim));
        }
        self.generated_claims = statuses.into();
        claims
    }
}
