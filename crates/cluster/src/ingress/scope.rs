//! Starts the ingress controller's watches, within the namespaces that its flags allow.
//!
//! Ingresses, Services and endpoints are converted and sent whole. For Secrets and ConfigMaps only
//! the resource version is sent, and `on_demand` fetches the few that routes need.

use std::{fmt::Debug, sync::Arc};

use foldhash::HashSet;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::{ConfigMap, Namespace, Secret, Service},
        discovery::v1::EndpointSlice,
        networking::v1::{Ingress, IngressClass},
    },
};
use kube::{Resource, core::PartialObjectMeta};
use lodesman_compile::{Options, Share};
use lodesman_objects::{self as objects, Convert, Key, Kind, Name, Object, SERVICE_LABEL};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    addresses::{Addresses, published_on},
    shares,
};
use crate::{
    Cluster,
    watch::{Tolerant, Update, Watch, domain_object},
};

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// `None` is all namespaces.
    pub namespace: Option<String>,
    /// Only Ingresses, Gateways and routes in namespaces with these labels are served.
    pub namespace_selector: Option<String>,
    /// Where the shares of Deployments' canaries are read; `None` is all namespaces. A proxy must
    /// name its own, or anyone who can write a ConfigMap could send traffic to held pods.
    pub shares_namespace: Option<String>,
}

pub(super) enum Message {
    Ingresses(Update<(Arc<objects::Ingress>, Addresses)>),
    Objects(Kind, Update<Object>),
    /// Of Secrets and ConfigMaps only the resource versions are watched.
    Versions(Kind, Update<String>),
    Namespaces(Update<()>),
    Shares(Update<Share>),
}

struct Watches<'a> {
    cluster: &'a Cluster,
    sender: mpsc::Sender<Message>,
    tasks: JoinSet<()>,
}

impl Scope {
    /// `selected` are the namespaces that match the selector.
    pub(super) fn covers(&self, namespace: &Name, selected: &HashSet<Name>) -> bool {
        self.namespace.as_ref().is_none_or(|watched| **watched == **namespace)
            && (self.namespace_selector.is_none() || selected.contains(namespace))
    }

    /// Starts one task for each watch. Dropping the set ends them.
    pub(super) fn watch(
        &self,
        cluster: &Cluster,
        options: &Options,
        sender: mpsc::Sender<Message>,
    ) -> JoinSet<()> {
        let namespace = self.namespace.as_deref();
        let mut watches = Watches { cluster, sender, tasks: JoinSet::new() };
        watches.ingresses(namespace);
        let api = cluster.api(self.shares_namespace.as_deref());
        watches.tasks.spawn(shares::watch(api, Message::Shares, watches.sender.clone()));
        watches.objects(Watch::new(cluster.global::<Tolerant<IngressClass>>()));
        watches.objects(Watch::new(cluster.api::<Tolerant<Service>>(namespace)));
        watches.objects(
            Watch::new(cluster.api::<Tolerant<EndpointSlice>>(namespace)).labels(SERVICE_LABEL),
        );
        watches.versions::<Secret>(namespace, "type!=helm.sh/release.v1");
        watches.versions::<ConfigMap>(namespace, "");
        if let Some(selector) = &self.namespace_selector {
            let watch =
                Watch::new(cluster.global::<PartialObjectMeta<Namespace>>()).labels(selector);
            watches.tasks.spawn(watch.run(
                |_| Some(()),
                Message::Namespaces,
                watches.sender.clone(),
            ));
        }

        // An object that a flag names is watched even if it lies outside `--watch-namespace`.
        let elsewhere = |key: &Option<Key>| {
            let key = key
                .clone()
                .filter(|key| namespace.is_some_and(|watched| *key.namespace != *watched))?;
            Some((format!("metadata.name={}", key.name), key))
        };
        let maps = [&options.configmap, &options.tcp_services, &options.udp_services];
        for (by_name, key) in maps.into_iter().filter_map(elsewhere) {
            watches.versions::<ConfigMap>(Some(&key.namespace), &by_name);
        }
        if let Some((by_name, key)) = elsewhere(&options.default_ssl_certificate) {
            watches.versions::<Secret>(Some(&key.namespace), &by_name);
        }
        if let Some((by_name, key)) = elsewhere(&options.default_backend_service) {
            let (namespace, owned) =
                (Some(&*key.namespace), format!("{SERVICE_LABEL}={}", key.name));
            watches
                .objects(Watch::new(cluster.api::<Tolerant<Service>>(namespace)).fields(&by_name));
            watches.objects(
                Watch::new(cluster.api::<Tolerant<EndpointSlice>>(namespace)).labels(&owned),
            );
        }
        watches.tasks
    }
}

impl Watches<'_> {
    fn ingresses(&mut self, namespace: Option<&str>) {
        let read = |ingress: Tolerant<Ingress>| {
            let ingress = ingress.into_inner()?;
            let addresses = published_on(&ingress);
            let Object::Ingress(ingress) = domain_object(ingress)? else { return None };
            Some((ingress, addresses))
        };
        self.tasks.spawn(Watch::new(self.cluster.api(namespace)).run(
            read,
            Message::Ingresses,
            self.sender.clone(),
        ));
    }

    fn objects<K>(&mut self, watch: Watch<Tolerant<K>>)
    where
        K: Convert + Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let read = |object: Tolerant<K>| domain_object(object.into_inner()?);
        self.tasks.spawn(watch.run(
            read,
            |update| Message::Objects(K::AS, update),
            self.sender.clone(),
        ));
    }

    fn versions<K>(&mut self, namespace: Option<&str>, fields: &str)
    where
        K: Convert
            + Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + Send
            + 'static,
    {
        let watch = Watch::new(self.cluster.api::<PartialObjectMeta<K>>(namespace)).fields(fields);
        // kubectl keeps a copy of the whole object in an annotation, so even metadata can be large.
        let watch = Watch { config: watch.config.page_size(100), ..watch };
        let read = |object: PartialObjectMeta<K>| object.metadata.resource_version;
        self.tasks.spawn(watch.run(
            read,
            |update| Message::Versions(K::AS, update),
            self.sender.clone(),
        ));
    }
}
