//! Reads Ingresses and routes, their Services, and where the pods of those are.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use k8s_openapi::api::{
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube::{ResourceExt, api::ListParams};
use lodesman_objects::{Name, Object, SERVICE_LABEL, convert};
use lodesman_release::Survey;

use super::documents;
use crate::{
    Cluster,
    client::is_plain_name,
    pods::{self, why_pending},
};

const SERVICE_NAME_LIMIT: usize = 63;

/// Reads the document with the label `name`, or else all. `newcomers` are further Services to read,
/// which an order may add to a route.
pub(super) async fn take(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
    newcomers: &[Name],
) -> kube::Result<Survey> {
    let (within, all) = (Some(namespace), ListParams::default());
    let documents = match name {
        Some(label) => Vec::from_iter(documents::get(cluster, namespace, label).await?),
        None => documents::list(cluster, namespace).await?,
    };
    let mut survey = Survey { namespace: namespace.into(), documents, ..Survey::default() };
    let is_route = survey.documents.iter().any(|stored| stored.document.as_route().is_some());
    let newcomers = if is_route { newcomers } else { &[] };
    let listed = survey.documents.iter().flat_map(|stored| stored.document.services());
    let names = listed.chain(newcomers).map(|name| &**name).filter(|name| is_service_name(name));
    let names = BTreeSet::from_iter(names);
    let (services, slices) = (cluster.api::<Service>(within), cluster.api::<EndpointSlice>(within));
    let (services, slices, pending): (Vec<Service>, _, _) = match name {
        _ if names.is_empty() => return Ok(survey),
        Some(_) => {
            let services = try_join_all(names.iter().map(|name| services.get_opt(name))).await?;
            let selector = format!("{SERVICE_LABEL} in ({})", Vec::from_iter(names).join(","));
            (
                services.into_iter().flatten().collect(),
                slices.list(&all.labels(&selector)).await?.items,
                Vec::new(),
            )
        }
        None => {
            let (services, slices) =
                (services.list(&all).await?.items, slices.list(&all).await?.items);
            (
                services,
                slices,
                cluster.api::<Pod>(within).list(&all.fields("status.phase=Pending")).await?.items,
            )
        }
    };
    if name.is_some() {
        let versions = survey.versions().into_iter().chain(newcomers.iter().cloned()).collect();
        survey.pods = pods::of_services(cluster, &services, &versions).await;
    }
    services.into_iter().for_each(|service| add_service(&mut survey, service, &pending));
    slices.into_iter().for_each(|slice| add_slice(&mut survey, slice));
    Ok(survey)
}

/// A route may have any text as a backend's name, and it goes into a URL and a label selector.
fn is_service_name(name: &str) -> bool {
    is_plain_name(name) && name.len() <= SERVICE_NAME_LIMIT && !name.ends_with(['-', '.'])
}

fn add_service(survey: &mut Survey, service: Service, pending: &[Pod]) {
    let Some(Object::Service(service)) = convert(service, "").object else { return };
    let is_selected = |pod: &&Pod| {
        let has = |(key, value): &(_, _)| {
            pod.labels()
                .get::<str>(AsRef::as_ref(key))
                .is_some_and(|own| own == AsRef::<str>::as_ref(value))
        };
        !service.selector.is_empty() && service.selector.iter().all(has)
    };
    let pending = pending.iter().filter(is_selected).map(|pod| (pod.name_any(), why_pending(pod)));
    survey.placements.entry(service.key.name.clone()).or_default().pending.extend(pending);
    survey.backends.push(Object::Service(service));
}

fn add_slice(survey: &mut Survey, slice: EndpointSlice) {
    let Some(service) = slice.labels().get(SERVICE_LABEL) else { return };
    let placement = survey.placements.entry(service.as_str().into()).or_default();
    for endpoint in slice
        .endpoints
        .iter()
        .flatten()
        .filter(|each| each.conditions.as_ref().and_then(|it| it.ready) != Some(false))
    {
        placement.nodes.extend(endpoint.node_name.clone());
        placement.zones.extend(endpoint.zone.clone());
    }
    survey.backends.extend(convert(slice, "").object);
}
