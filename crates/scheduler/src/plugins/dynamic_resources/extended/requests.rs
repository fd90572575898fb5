//! Turns containers' requests for extended resources into the requests of one claim.

use std::sync::Arc;

use lodesman_objects::{
    Name, Pod,
    devices::{Alternative, ClaimSpec, DeviceRequest, ExtendedRequest, ResourceClaim},
};
use serde_json::{Value, json};

/// Leaves room for a suffix within the 253 characters of a name.
const LONGEST_PREFIX: usize = 200;

pub(super) struct Requests<'a> {
    /// The containers' requests that get devices of their own, each with its class.
    own: Vec<(&'a ExtendedRequest, Name)>,
    /// Each container's request, with the one among `own` whose devices it uses.
    uses: Vec<(&'a ExtendedRequest, &'a ExtendedRequest)>,
}

impl<'a> Requests<'a> {
    /// `classes` has the resources to ask for, each with its class.
    ///
    /// An init container is over before later containers start, so it borrows the devices of one
    /// that has enough. Those that cannot borrow take turns with one further request. A container
    /// uses only one request for each resource, as it does in Kubernetes 1.34.
    pub fn new(pod: &'a Pod, classes: &[(Name, Name)]) -> Self {
        let (mut own, mut uses) = (Vec::new(), Vec::new());
        for (resource, class) in classes {
            let all = pod.spec.extended_requests.iter().filter(|it| it.resource == *resource);
            let source = |request: &'a ExtendedRequest| {
                if !request.is_transient {
                    return Some(request);
                }
                let later =
                    all.clone().filter(|it| !it.is_transient && it.position > request.position);
                later.filter(|it| it.count >= request.count).min_by_key(|it| it.count)
            };
            let largest = all.clone().filter(|it| source(it).is_none()).max_by_key(|it| it.count);
            for request in all.clone() {
                let used = source(request).or(largest).unwrap_or(request);
                own.extend((used == request).then(|| (request, class.clone())));
                uses.push((request, used));
            }
        }
        own.sort_by_key(|(request, _)| request.position);
        Self { own, uses }
    }

    pub fn claim(&self, pod: &Pod, suffix: &str) -> Arc<ResourceClaim> {
        let requests = self.own.iter().map(|(request, class)| {
            let name = Name::from(name_of(request));
            let only = Alternative {
                name: name.clone(),
                class: class.clone(),
                selectors: Box::default(),
                count: Some(request.count),
                has_admin_access: false,
                tolerations: Box::default(),
                capacity: Box::default(),
            };
            DeviceRequest { name, alternatives: [only].into() }
        });
        let spec = Arc::new(ClaimSpec { requests: requests.collect(), ..ClaimSpec::default() });
        let prefix = pod.key.name.get(..LONGEST_PREFIX).unwrap_or(&pod.key.name);
        let name = format!("{}-extended-resources{suffix}", prefix.trim_end_matches('.'));
        let claim = ResourceClaim::owned_by(pod, name, spec);
        Arc::new(ResourceClaim { is_for_extended_resources: true, ..claim })
    }

    /// `requestMappings`, from which the kubelet learns which container gets which devices.
    pub fn mappings(&self) -> Value {
        let mapping = |(request, used): &(&ExtendedRequest, &ExtendedRequest)| {
            json!({
                "containerName": request.container,
                "resourceName": request.resource,
                "requestName": name_of(used),
            })
        };
        self.uses.iter().map(mapping).collect()
    }
}

/// kube-scheduler uses the same names.
fn name_of(request: &ExtendedRequest) -> String {
    let (container, resource) = request.position;
    format!("container-{container}-request-{resource}")
}
