//! Reads and writes the three kinds that hold releases: Ingresses, HTTPRoutes and GRPCRoutes.
//!
//! A cluster may lack Gateway API, and a user the rights to it. That is an error only for a route that
//! the user has named.

use std::fmt::Debug;

use k8s_openapi::{
    NamespaceResourceScope, api::networking::v1::Ingress,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
    core::PartialObjectMeta,
};
use lodesman_objects::{
    Convert, Kind, convert,
    gateway::api::{GrpcRoute, HttpRoute},
};
use lodesman_release::{Document, Plan, Stored, WriteError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    watch::{Refusal, Tolerant},
};

/// What the three kinds have in common.
pub(crate) trait Holder:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Convert
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + 'static
{
}

impl Holder for Ingress {}
impl Holder for HttpRoute {}
impl Holder for GrpcRoute {}

pub(super) async fn get(
    cluster: &Cluster,
    namespace: &str,
    label: &str,
) -> kube::Result<Option<Stored>> {
    let within = Some(namespace);
    let found = match Document::identify(label) {
        (Kind::HTTPRoute, name) => cluster.api::<HttpRoute>(within).get(name).await.map(stored),
        (Kind::GRPCRoute, name) => cluster.api::<GrpcRoute>(within).get(name).await.map(stored),
        (_, name) => cluster.api::<Ingress>(within).get(name).await.map(stored),
    };
    match found {
        Err(error) if status_of(&error) == Some(404) => Ok(None),
        found => found,
    }
}

pub(super) async fn list(cluster: &Cluster, namespace: &str) -> kube::Result<Vec<Stored>> {
    let (within, all) = (Some(namespace), ListParams::default());
    let api = cluster.api::<Ingress>(within);
    let (ingresses, routes) = tokio::try_join!(api.list(&all), routes(cluster, within, &all))?;
    Ok(ingresses.into_iter().filter_map(stored).chain(routes).collect())
}

/// The HTTPRoutes and GRPCRoutes, as far as they can be listed.
pub(super) async fn routes(
    cluster: &Cluster,
    namespace: Option<&str>,
    params: &ListParams,
) -> kube::Result<Vec<Stored>> {
    let (http, grpc) = tokio::try_join!(
        routes_of::<HttpRoute>(cluster, namespace, params),
        routes_of::<GrpcRoute>(cluster, namespace, params),
    )?;
    Ok(http.into_iter().chain(grpc).collect())
}

async fn routes_of<K: Holder>(
    cluster: &Cluster,
    namespace: Option<&str>,
    params: &ListParams,
) -> kube::Result<Vec<Stored>> {
    match cluster.api::<Tolerant<K>>(namespace).list(params).await {
        Ok(list) => Ok(list.into_iter().filter_map(|it| stored(it.into_inner()?)).collect()),
        Err(error) if Refusal::of(status_of(&error)).is_some() => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Writes the plan, unless the document has changed since it was read.
pub(super) async fn write(cluster: &Cluster, over: &Stored, plan: &Plan) -> Result<(), WriteError> {
    let (kind, key) = (over.document.kind(), over.document.key());
    // With a resourceVersion in it, a patch is compare-and-swap.
    let mut patch = json!({ "metadata": { "resourceVersion": over.version, "annotations": plan.annotations() } });
    if !plan.rule_edits.is_empty() {
        // A merge patch replaces a whole list, so the rules are edited as the API server has them.
        let api = Api::<DynamicObject>::namespaced_with(
            cluster.client.clone(),
            &key.namespace,
            &resource(kind),
        );
        let current = attempt(api.get(&key.name)).await?;
        if current.resource_version().as_ref() != Some(&over.version) {
            return Err(WriteError::Conflict);
        }
        let mut rules: Value = current.data["spec"]["rules"].clone();
        let edited = plan.rule_edits.iter().try_for_each(|edit| edit.apply(&mut rules));
        edited.ok_or(WriteError::Conflict)?;
        patch["spec"] = json!({ "rules": rules });
    }
    let api = metadata_api(cluster, &key.namespace, kind);
    attempt(api.patch(&key.name, &patch_params(), &Patch::Merge(patch))).await.map(drop)
}

async fn attempt<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, WriteError> {
    in_time(request).await.map_err(WriteError::Failed)?.map_err(|error| match status_of(&error) {
        Some(409) => WriteError::Conflict,
        Some(400..429) => WriteError::Refused(describe(&error)),
        _ => WriteError::Failed(describe(&error)),
    })
}

pub(super) fn metadata_api(
    cluster: &Cluster,
    namespace: &str,
    kind: Kind,
) -> Api<PartialObjectMeta<DynamicObject>> {
    Api::namespaced_with(cluster.client.clone(), namespace, &resource(kind))
}

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some("lodesman-release".into()), ..PatchParams::default() }
}

pub(super) fn resource(kind: Kind) -> ApiResource {
    match kind {
        Kind::HTTPRoute => ApiResource::erase::<HttpRoute>(&()),
        Kind::GRPCRoute => ApiResource::erase::<GrpcRoute>(&()),
        _ => ApiResource::erase::<Ingress>(&()),
    }
}

fn stored<K: Holder>(object: K) -> Option<Stored> {
    let (version, owner) = (object.resource_version()?, owner(object.meta()));
    Some(Stored { document: Document::of(convert(object, "").object?)?, version, owner })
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
