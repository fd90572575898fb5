//! Writes the metrics that describe the route table: when it took effect, its hash, its
//! certificates, and what is wrong with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
};

use lodesman_route::{RouteTable, Source};

use super::{
    MetricsWriter,
    family::{Value, bare},
    source_labels,
};

impl MetricsWriter<'_> {
    pub(super) fn table(&mut self) -> prometheus::Result<()> {
        let (table, served) = (self.shared.table.load_full(), &self.shared.tables_served);
        let (served, gauge) = (served.load(Ordering::Relaxed), |it| bare(Value::Gauge(it as f64)));
        self.nginx("success", "Route tables put in force.", bare(Value::Counter(served)))?;
        self.nginx(
            "config_last_reload_successful",
            "1 once a route table is in force.",
            gauge(served.min(1)),
        )?;
        self.nginx(
            "config_last_reload_successful_timestamp_seconds",
            "When the route table was put in force, since the Unix epoch.",
            gauge(self.shared.table_time.load(Ordering::Relaxed)),
        )?;
        // It is cut to the bits that a float holds exactly.
        let hash = table.config_hash() >> (u64::BITS - f64::MANTISSA_DIGITS);
        self.nginx(
            "config_hash",
            "Equal on replicas that serve by the same objects.",
            gauge(hash),
        )?;

        let expiries = table.certificates().map(|(host, certificate)| {
            let secret = &certificate.secret;
            let labels =
                [("host", host), ("namespace", &secret.namespace), ("secret_name", &secret.name)];
            let labels = labels.map(|(name, value)| (name, value.to_owned()));
            (labels.into(), Value::Gauge(certificate.expires as f64))
        });
        let help = "When a certificate expires, since the Unix epoch.";
        self.nginx("ssl_expire_time_seconds", help, expiries)?;
        self.invalid_objects(&table)?;
        self.closed_routes(&table)?;
        self.missing_endpoints(&table)
    }

    fn invalid_objects(&mut self, table: &RouteTable) -> prometheus::Result<()> {
        let inventory = table.inventory();
        let series = inventory.invalid.iter().map(|Source { kind, namespace, name }| {
            let labels = [("kind", *kind), ("namespace", namespace), ("name", name)];
            (labels.map(|(name, value)| (name, value.to_owned())).into(), Value::Gauge(1.0))
        });
        self.own("invalid_objects", "1 for each object that has an error.", series)
    }

    fn closed_routes(&mut self, table: &RouteTable) -> prometheus::Result<()> {
        // An Ingress's route for the paths that it does not name counts only if it has no other.
        let mut counts = BTreeMap::<_, u32>::new();
        for route in table.closed_routes().filter(|route| route.source.is_some()) {
            *counts.entry(route.source.as_ref()).or_default() += u32::from(!route.is_implicit);
        }
        let series = (counts.into_iter())
            .map(|(source, count)| (source_labels(source), Value::Gauge(count.max(1).into())));
        let help = "Routes that refuse all requests, since a guard or a filter cannot be honoured.";
        self.own("closed_routes", help, series)
    }

    fn missing_endpoints(&mut self, table: &RouteTable) -> prometheus::Result<()> {
        let (mut services, mut ingresses) = (BTreeSet::new(), BTreeMap::<&Source, bool>::new());
        for route in table.routes() {
            let Some(source) = &route.source else { continue };
            let mut empty = route.members_without_endpoints().peekable();
            if source.kind == "Ingress" {
                *ingresses.entry(source).or_default() |= empty.peek().is_some();
            }
            services.extend(empty.map(|member| {
                (source.namespace.clone(), source.label(), member.backend.service.name.clone())
            }));
        }
        let of_ports = table.listeners().iter().flat_map(|listener| &listener.service);
        services.extend(of_ports.filter(|it| !it.backend.is_ready()).map(|it| {
            (it.backend.service.namespace.clone(), "".into(), it.backend.service.name.clone())
        }));
        let series = services.into_iter().map(|(namespace, ingress, service)| {
            let labels = [("namespace", namespace), ("ingress", ingress), ("service", service)];
            (labels.map(|(name, value)| (name, value.to_string())).into(), Value::Gauge(1.0))
        });
        let help = "1 for each Service that should get traffic, but has no endpoint.";
        self.own("services_without_endpoints", help, series)?;

        let inventory = table.inventory();
        let orphans = ingresses.into_iter().flat_map(|(source, lacks_endpoints)| {
            let lacks_service = inventory.lacking_a_service.contains(source);
            let types =
                [("no-service", lacks_service), ("no-endpoint", lacks_endpoints && !lacks_service)];
            types.map(|(name, holds)| {
                let labels = [source_labels(Some(source)), vec![("type", name.to_owned())]];
                (labels.concat(), Value::Gauge(u8::from(holds).into()))
            })
        });
        self.nginx("orphan_ingress", "1 if an Ingress lacks a Service, or endpoints.", orphans)
    }
}
