//! One Ingress with ready Services, and short ways to give orders.

use std::{collections::BTreeMap, sync::Arc};

use lodesman_objects::{
    Backend, EndpointPort, EndpointSet, Ingress, IngressPath, IngressRule, Key, Object, PathType,
    PortRef, Protocol, Service, ServicePort,
};
use lodesman_release::{Build, Order, Plan, Planner, Pod, Stored, Survey};

pub const PREFIX: &str = "nginx.ingress.kubernetes.io";

#[derive(Clone)]
pub struct World {
    pub ingress: Ingress,
    /// Ready endpoints by Service; one that is not listed has 2.
    pub pods: BTreeMap<&'static str, u8>,
    /// The pods that a Service selects; one that is not listed has no selector.
    pub running: BTreeMap<&'static str, Vec<Pod>>,
    /// The namespace's other Ingresses.
    pub neighbours: Vec<Ingress>,
    pub is_forced: bool,
}

impl World {
    /// Each route is a path and its Services.
    pub fn new(routes: &[&str], annotations: &[(&str, &str)]) -> Self {
        let paths = routes.iter().flat_map(|route| {
            let (path, services) = route.split_once(' ').unwrap();
            services.split(' ').map(move |service| IngressPath {
                path: path.into(),
                path_type: PathType::Prefix,
                backend: Some(Backend { service: service.into(), port: PortRef::Number(80) }),
            })
        });
        let ingress = Ingress {
            key: Key::new("default", "app"),
            uid: None,
            created: None,
            annotations: Box::default(),
            class_name: Some("internal".into()),
            default_backend: None,
            rules: [IngressRule { host: "app.test".into(), paths: paths.collect() }].into(),
            tls: Box::default(),
        };
        let mut world = Self {
            ingress,
            pods: BTreeMap::new(),
            running: BTreeMap::new(),
            neighbours: Vec::new(),
            is_forced: false,
        };
        annotations.iter().for_each(|(name, value)| world.annotate(name, value));
        world
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        let mut annotations: BTreeMap<_, _> = self.ingress.annotations.iter().cloned().collect();
        annotations.insert(full_name(name).into(), value.into());
        self.ingress.annotations = annotations.into_iter().collect();
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.ingress.annotation(&full_name(name))
    }

    pub fn weights(&self) -> &str {
        self.annotation("service-weight").unwrap_or_default()
    }

    /// `shift new=5`, `promote new`, `rollback` or `rollback old`.
    pub fn order(&mut self, text: &str) -> Result<Plan, String> {
        let plan = self.plan(&self.survey(), "app", text)?;
        self.ingress = plan.result.as_ingress().unwrap().clone();
        Ok(plan)
    }

    /// Plans such an order for any document of a survey.
    pub fn plan(&self, survey: &Survey, label: &str, text: &str) -> Result<Plan, String> {
        let words: Vec<_> = text.split(' ').collect();
        let share = |word: &&str| {
            word.split_once('=').map(|(name, share)| (name.into(), share.parse().unwrap())).unwrap()
        };
        let order = match words[0] {
            "shift" => Order::Shift(words[1..].iter().map(share).collect()),
            "promote" => Order::Promote(words[1].into()),
            _ => Order::Rollback(words.get(1).map(|&name| name.into())),
        };
        let now = "2026-01-02T03:04:05Z".parse().unwrap();
        let planner = Planner {
            survey,
            ingress: label,
            prefix: PREFIX,
            is_forced: self.is_forced,
            now,
            revision: "1f".into(),
            cause: None,
        };
        planner.plan(&order)
    }

    /// The weights after all these orders.
    pub fn after(&mut self, orders: &[&str]) -> &str {
        orders.iter().for_each(|order| drop(self.order(order).unwrap()));
        self.weights()
    }

    pub fn survey(&self) -> Survey {
        let backends = self.ingress.rules[0].paths.iter().flat_map(|path| {
            let name = path.backend.clone().unwrap().service;
            let (key, protocol) = (Key::new("default", name.clone()), Protocol::Tcp);
            let port = ServicePort {
                name: "".into(),
                port: 80,
                target: PortRef::Number(80),
                protocol,
                app_protocol: None,
            };
            let (ports, selector) = ([port].into(), Default::default());
            let service = Service {
                uid: None,
                key: key.clone(),
                ports,
                external_name: None,
                cluster_ip: None,
                selector,
                publishes_unready: false,
                prefers_same_zone: false,
            };
            let ready = (0..*self.pods.get(&*name).unwrap_or(&2))
                .map(|pod| [192, 0, 2, pod].into())
                .collect();
            let ports = [EndpointPort {
                name: "".into(),
                port: Some(80),
                protocol,
                ready,
                terminating: Default::default(),
            }]
            .into();
            [
                Object::Service(Arc::new(service)),
                Object::EndpointSlice(Arc::new(EndpointSet {
                    key,
                    service: name,
                    ports,
                    pods: [].into(),
                    zone_hints: [].into(),
                })),
            ]
        });
        let stored = [&self.ingress].into_iter().chain(&self.neighbours).map(|ingress| Stored {
            document: ingress.clone().into(),
            version: String::new(),
            owner: None,
        });
        let pods = self.running.iter().map(|(&name, pods)| (name.into(), Ok(pods.clone())));
        Survey {
            documents: stored.collect(),
            backends: backends.collect(),
            pods: pods.collect(),
            ..Survey::default()
        }
    }
}

/// A ready pod, made on the day before that of the world's orders.
pub fn pod(name: &str, image: &str) -> Pod {
    let build = Build { images: vec![image.into()], template: Some("abc".into()) };
    Pod { name: name.into(), build, created: "2026-01-01T00:00:00Z".parse().ok(), ..Pod::default() }
}

fn full_name(name: &str) -> String {
    if name.contains('/') { name.into() } else { format!("{PREFIX}/{name}") }
}

#[track_caller]
pub fn assert_mentions(text: impl std::fmt::Debug, expected: &str) {
    assert!(format!("{text:?}").contains(expected), "{expected:?} is not in {text:?}");
}
