//! Lists the Deployments that have annotations for canaries, once, so that `check` can judge them.

use std::sync::Arc;

use k8s_openapi::api::apps::v1 as apps;
use kube::api::ListParams;
use lodesman_objects::{Deployment, Object};

use crate::{
    Cluster,
    client::{describe, status_of},
    watch::{Tolerant, domain_object},
};

const PAGE_SIZE: u32 = 250;

/// Someone who may read Ingresses but not Deployments can still run `check`. The result is then `None`.
pub(super) async fn annotated(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<Option<Vec<Arc<Deployment>>>, String> {
    let api = cluster.api::<Tolerant<apps::Deployment>>(namespace);
    let (mut found, mut page) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let list = match api.list(&page).await {
            Ok(list) => list,
            Err(error) if status_of(&error) == Some(403) => return Ok(None),
            Err(error) => return Err(format!("cannot list deployments: {}", describe(&error))),
        };
        for object in list.items.into_iter().filter_map(|item| domain_object(item.into_inner()?)) {
            if let Object::Deployment(deployment) = object
                && !(deployment.annotations.is_empty() && deployment.misplaced.is_empty())
            {
                found.push(deployment);
            }
        }
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(Some(found));
        }
    }
}
