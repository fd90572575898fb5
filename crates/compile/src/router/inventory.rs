//! Takes stock of the objects that the routes are made of, for the proxy's metrics.

use std::{
    collections::BTreeSet,
    fmt::{self, Debug, Write},
    hash::{DefaultHasher, Hasher},
    sync::{Arc, LazyLock},
};

use lodesman_objects::{Key, Kind, ObjectRef, Secret};
use lodesman_route::{Inventory, Source};

use super::Router;
use crate::options::Options;

/// The values that go into the hash. Each is hashed by its `Debug` text, which has every field, so
/// that a field which an object gains later cannot be forgotten here.
#[derive(Default)]
struct Ingredients(Vec<Arc<dyn Debug + Send + Sync>>);

/// Prints a Secret's values, which its own `Debug` leaves out. They are salted with its UID, which
/// only those who may read Secrets know. So nobody else can test a guess against the hash.
struct Salted(Arc<Secret>);

struct TextHasher(DefaultHasher);

impl Router {
    /// Brings the table's [`Inventory`] up to date. This looks at every object, so a caller that
    /// applies many small changes calls it only when they have settled.
    pub fn take_inventory(&self) {
        let invalid = self.findings.objects_with_errors().into_iter().map(|object| Source {
            kind: object.kind.name(),
            namespace: object.key.namespace.clone(),
            name: object.key.name.clone(),
        });
        let is_missing = |need: &ObjectRef| {
            need.kind == Kind::Service && !self.store.services.contains_key(&need.key)
        };
        let lacking = self.served.values().filter(|it| it.needs.iter().any(is_missing));
        let ingredients = self.ingredients();
        self.table.set_inventory(Inventory {
            invalid: invalid.collect(),
            lacking_a_service: lacking.map(|it| it.source.clone()).collect::<BTreeSet<_>>(),
            hash: LazyLock::new(Box::new(move || ingredients.hash())),
        });
    }

    /// Only objects that are in use count, since replicas may hold different ones beside those.
    fn ingredients(&self) -> Ingredients {
        let (store, mut all) = (&self.store, Ingredients::default());
        let is_needed = |kind, key: &Key| self.needs(&ObjectRef::new(kind, key.clone()));
        all.add(Arc::new((routing_flags(&self.options), self.accepted_settings.clone())));
        for compiled in self.served.values() {
            all.add(Arc::new((compiled.object.clone(), compiled.values_in_force())));
        }
        for (key, service) in store.services.iter().filter(|(key, _)| is_needed(Kind::Service, key))
        {
            all.add(service.clone());
            store
                .endpoints
                .get(key)
                .into_iter()
                .flatten()
                .for_each(|(_, set)| all.add(set.clone()));
        }
        for (_, map) in store.config_maps.iter().filter(|(key, _)| is_needed(Kind::ConfigMap, key))
        {
            all.add(map.clone());
        }
        for (_, secret) in store.secrets.iter().filter(|(key, _)| is_needed(Kind::Secret, key)) {
            all.add(Arc::new(Salted(secret.clone())));
        }
        // Grants and namespaces matter only for what they allow, which the statuses show.
        for object in self.gateway_objects() {
            let (stored, key) = (&store.gateway, &object.key);
            let Some(status) = self.status(&object) else { continue };
            all.add(Arc::new((
                (stored.gateways.get(key).filter(|_| object.kind == Kind::Gateway)).cloned(),
                (stored.listener_sets.get(key).filter(|_| object.kind == Kind::ListenerSet))
                    .cloned(),
                (stored.tls_policies.get(key).filter(|_| object.kind == Kind::BackendTLSPolicy))
                    .cloned(),
                stored.routes.get(&object).cloned(),
                status,
            )));
        }
        all
    }
}

/// The flags that change how the same objects are served. Those that only select objects are left
/// out, and so are those that may differ between replicas, such as ports.
fn routing_flags(options: &Options) -> String {
    let switches =
        [options.enable_ssl_passthrough, options.disable_catch_all, options.disable_external_names];
    let defaults = [&options.default_ssl_certificate, &options.default_backend_service];
    format!("{switches:?} {defaults:?} {} {}", options.annotations_prefix, options.cluster_domain)
}

impl Ingredients {
    fn add(&mut self, value: Arc<impl Debug + Send + Sync + 'static>) {
        self.0.push(value);
    }

    /// A sum, since each replica holds the objects in an order of its own.
    fn hash(&self) -> u64 {
        let hashes = self.0.iter().map(|value| {
            let mut hasher = TextHasher(DefaultHasher::new());
            _ = write!(hasher, "{value:?}");
            hasher.0.finish()
        });
        hashes.fold(0, u64::wrapping_add)
    }
}

impl Debug for Salted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Secret { key, uid, data } = &*self.0;
        write!(f, "{key} {uid:?}")?;
        for (name, value) in data {
            write!(f, " {name} {:?}", value.escape_ascii().to_string())?;
        }
        Ok(())
    }
}

impl Write for TextHasher {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
