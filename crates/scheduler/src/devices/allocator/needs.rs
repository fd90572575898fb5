//! What a pod's claims ask for, checked and prepared once for all nodes.

use std::sync::Arc;

use lodesman_objects::{
    Key,
    devices::{Alternative, DeviceRequest, QualifiedName, ResourceClaim},
};

use crate::devices::{
    inventory::{Devices, MemoisedSelector},
    selector::Allowance,
};

/// The API server stores no larger allocation.
pub(super) const MOST_PER_CLAIM: usize = 32;
/// The search recurses for each request and device, so this bounds its stack.
pub(super) const MOST_PER_POD: usize = 512;

pub(super) struct Needs {
    pub claims: usize,
    /// The alternatives of each request of each claim, in order.
    pub requests: Vec<Vec<Need>>,
    pub constraints: Vec<Constraint>,
    /// Whether some alternative asks for all devices.
    pub wants_all: bool,
    pub allowance: Allowance,
}

/// One way to serve a request.
pub(super) struct Need {
    /// The claim's position among the pod's.
    pub claim: usize,
    claim_key: Key,
    pub asked: Alternative,
    /// The class's, and then the request's own.
    pub selectors: Vec<MemoisedSelector>,
    /// The indexes of those [`Needs::constraints`] that cover it.
    pub constraints: Vec<usize>,
}

pub(super) struct Constraint {
    pub attribute: QualifiedName,
    pub wants_distinct: bool,
}

impl Needs {
    pub fn new(devices: &Devices, claims: &[Arc<ResourceClaim>]) -> Result<Self, String> {
        let (requests, constraints, allowance) = Default::default();
        let mut needs =
            Self { claims: claims.len(), requests, constraints, wants_all: false, allowance };
        for (index, claim) in claims.iter().enumerate() {
            if let Some(field) = &claim.spec.unsupported {
                return Err(format!("claim {}: {field} is invalid or not supported", claim.key));
            }
            for request in &claim.spec.requests {
                let need = |asked| needs.need(devices, (index, claim), request, asked);
                let alternatives =
                    request.alternatives.iter().map(need).collect::<Result<_, _>>()?;
                needs.requests.push(alternatives);
            }
            needs.constraints.extend(claim.spec.constraints.iter().map(|it| Constraint {
                attribute: it.attribute.clone(),
                wants_distinct: it.wants_distinct,
            }));
            if needs.requests.len() > MOST_PER_POD {
                return Err(too_many_for_a_pod());
            }
        }
        let wants_all = needs.all().any(|need| need.asked.count.is_none());
        needs.wants_all = wants_all;
        needs.check_sizes(|need| need.asked.count.unwrap_or(0))?;
        Ok(needs)
    }

    pub fn all(&self) -> impl Iterator<Item = &Need> {
        self.requests.iter().flatten()
    }

    /// Refuses a claim that is too large even with the smallest alternative of each request.
    pub fn check_sizes(&self, size: impl Fn(&Need) -> usize) -> Result<(), String> {
        let (mut claim, mut sum) = (0, 0_usize);
        for alternatives in &self.requests {
            let sizes = alternatives.iter().map(|need| (size(need), need));
            let Some((least, need)) = sizes.min_by_key(|(size, _)| *size) else { continue };
            sum = least.saturating_add(if need.claim == claim { sum } else { 0 });
            claim = need.claim;
            if sum > MOST_PER_CLAIM {
                return Err(format!(
                    "claim {} asks for at least {sum} devices, and a claim can hold {MOST_PER_CLAIM}",
                    need.claim_key
                ));
            }
        }
        Ok(())
    }

    /// The claim's constraints are added after its requests.
    fn need(
        &self,
        devices: &Devices,
        (index, claim): (usize, &ResourceClaim),
        request: &DeviceRequest,
        asked: &Alternative,
    ) -> Result<Need, String> {
        let covering = claim.spec.constraints.iter().enumerate().filter(|(_, constraint)| {
            let names = &constraint.requests;
            names.is_empty() || names.contains(&request.name) || names.contains(&asked.name)
        });
        let mut need = Need {
            claim: index,
            claim_key: claim.key.clone(),
            asked: asked.clone(),
            selectors: Vec::new(),
            constraints: covering.map(|(offset, _)| self.constraints.len() + offset).collect(),
        };
        let Some(class) = devices.class(&asked.class) else {
            return Err(format!(
                "request {}: device class {} does not exist",
                asked.name, asked.class
            ));
        };
        for (position, expression) in class.selectors.iter().chain(&asked.selectors).enumerate() {
            let selector = devices.selector(expression).map_err(|cause| {
                let selector = need.selector_title(position, class.selectors.len());
                format!("{}: {selector}: {cause}", need.title())
            })?;
            need.selectors.push(selector);
        }
        Ok(need)
    }
}

impl Need {
    pub fn title(&self) -> String {
        format!("claim {}, request {}", self.claim_key, self.asked.name)
    }

    /// Says where one of [`Self::selectors`] is written.
    pub fn selector_name(&self, position: usize) -> String {
        self.selector_title(position, self.selectors.len() - self.asked.selectors.len())
    }

    /// The same as kube-scheduler says it, starting with the class or the claim.
    pub fn selector_source(&self, position: usize) -> String {
        match position.checked_sub(self.selectors.len() - self.asked.selectors.len()) {
            Some(own) => format!("claim {}: selector #{own}", self.claim_key),
            None => format!("class {}: selector #{position}", self.asked.class),
        }
    }

    fn selector_title(&self, position: usize, of_class: usize) -> String {
        match position.checked_sub(of_class) {
            Some(own) => format!("selector #{own}"),
            None => format!("selector #{position} of class {}", self.asked.class),
        }
    }
}

pub(super) fn too_many_for_a_pod() -> String {
    format!("the pod's claims ask for more than {MOST_PER_POD} devices")
}
