//! Reads Ingresses, their Services, and where the pods of those are.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use k8s_openapi::{
    api::{
        core::v1::{Pod, Service},
        discovery::v1::EndpointSlice,
        networking::v1::Ingress,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{ResourceExt, api::ListParams};
use lodesman_objects::{Object, SERVICE_LABEL, convert};
use lodesman_release::{Stored, Survey};

use crate::Cluster;
use crate::pods::{self, why_pending};

pub(super) async fn take(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
) -> kube::Result<Survey> {
    let (within, all) = (Some(namespace), ListParams::default());
    let ingresses = cluster.api::<Ingress>(within);
    let ingresses = match name {
        Some(name) => Vec::from_iter(ingresses.get_opt(name).await?),
        None => ingresses.list(&all).await?.items,
    };
    let mut survey = Survey {
        namespace: namespace.into(),
        ingresses: ingresses.into_iter().filter_map(stored).collect(),
        ..Survey::default()
    };
    let rules = survey.ingresses.iter().flat_map(|stored| &stored.ingress.rules);
    let names: BTreeSet<_> = rules
        .flat_map(|rule| &rule.paths)
        .filter_map(|path| Some(&*path.backend.as_ref()?.service))
        .collect();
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
        survey.pods = pods::of_services(cluster, &services, &survey.versions()).await;
    }
    services.into_iter().for_each(|service| add_service(&mut survey, service, &pending));
    slices.into_iter().for_each(|slice| add_slice(&mut survey, slice));
    Ok(survey)
}

fn stored(ingress: Ingress) -> Option<Stored> {
    let (version, owner) = (ingress.resource_version()?, owner(&ingress.metadata));
    let Object::Ingress(ingress) = convert(ingress, "").object? else { return None };
    Some(Stored { ingress, version, owner })
}

/// The GitOps tool that manages the object, if any. Field managers are looked at too, because Argo
/// CD's older tracking label is one that Helm also sets.
fn owner(metadata: &ObjectMeta) -> Option<&'static str> {
    let keys = metadata.labels.iter().chain(&metadata.annotations).flat_map(|map| map.keys());
    let managers =
        metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_ref());
    keys.chain(managers).find_map(|mark| match mark.split('/').next()? {
        "argocd.argoproj.io" | "argocd-controller" | "argocd-application-controller" => {
            Some("Argo CD")
        }
        "kustomize.toolkit.fluxcd.io"
        | "helm.toolkit.fluxcd.io"
        | "kustomize-controller"
        | "helm-controller" => Some("Flux"),
        _ => None,
    })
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
        .filter(|each| each.conditions.as_ref().and_then(|it| it.ready) != Some(false))
    {
        placement.nodes.extend(endpoint.node_name.clone());
        placement.zones.extend(endpoint.zone.clone());
    }
    survey.backends.extend(convert(slice, "").object);
}
