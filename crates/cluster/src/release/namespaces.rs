//! Finds the namespaces that have releases, for a page that shows the whole cluster.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::networking::v1::Ingress;
use kube::api::ListParams;
use lodesman_objects::Name;
use lodesman_release::Sites;

use super::{ClusterSite, documents, unless_forbidden};
use crate::client::{describe, in_time};

impl ClusterSite {
    /// Whether the user may list the Ingresses of all namespaces.
    pub async fn sees_all_namespaces(&self) -> Result<bool, String> {
        let api = self.cluster.api::<Ingress>(None);
        Ok(unless_forbidden(api.list_metadata(&ListParams::default().limit(1))).await?.is_some())
    }
}

impl Sites for ClusterSite {
    type Site = Self;

    fn home(&self) -> Self {
        self.clone()
    }

    async fn others(&self) -> Result<BTreeMap<Name, Self>, String> {
        let (api, cached) = (self.cluster.api::<Ingress>(None), ListParams::default().match_any());
        let routes = async {
            let routes = in_time(documents::routes(&self.cluster, None, &cached)).await?;
            routes.map_err(|error| describe(&error))
        };
        let (ingresses, routes, states) = tokio::try_join!(
            unless_forbidden(api.list(&cached)),
            routes,
            self.with_releases(None)
        )?;
        let mut names = with_split_paths(ingresses.iter().flatten());
        let routes = routes.iter().filter_map(|stored| stored.document.as_route());
        let split = routes.filter(|route| route.rules.iter().any(|rule| rule.backends.len() > 1));
        names.extend(split.map(|route| &*route.meta.key.namespace));
        names.extend(states.iter().map(|state| &*state.namespace));
        names.remove(self.namespace.as_str());
        let site = |name: &str| (name.into(), Self { namespace: name.into(), ..self.clone() });
        Ok(names.into_iter().map(site).collect())
    }
}

/// The namespaces in which a path leads to several Services, by one Ingress or by a canary of it.
fn with_split_paths<'i>(ingresses: impl Iterator<Item = &'i Ingress>) -> BTreeSet<&'i str> {
    let (mut first_services, mut namespaces) = (BTreeMap::new(), BTreeSet::new());
    for ingress in ingresses {
        let namespace = ingress.metadata.namespace.as_deref().unwrap_or_default();
        for rule in ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten()) {
            for path in rule.http.iter().flat_map(|http| &http.paths) {
                let service = path.backend.service.as_ref().map(|service| &service.name);
                let place = (namespace, &rule.host, &path.path);
                if *first_services.entry(place).or_insert(service) != service {
                    namespaces.insert(namespace);
                }
            }
        }
    }
    namespaces
}
