//! Runs a Deployment's canary without a cluster. The [`Supervisor`], the router, the proxy and the
//! requests are real, and `rollout` stands in for Kubernetes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use jiff::Timestamp;
use lodesman_compile::Router;
use lodesman_objects::{
    Change, Key, Kind, Object, ObjectRef, ReadOptions, Service, manifest::Manifest,
};
use lodesman_proxy::Proxy;
use lodesman_release::{
    Moment, ask_replica,
    canary::{CanaryState, Effects, Revision, Rollout, Supervisor},
    figures_path,
};

use crate::{
    backend::count_answers,
    rollout::{Image, Kubernetes},
    site::{NAMESPACE, options},
};

/// The supervisor's clock advances by this much in each round, however long the round took. So a
/// step sees as many requests on a slow machine as on a fast one.
pub const ROUND: Duration = Duration::from_millis(250);
const REQUESTS_IN_ROUND: usize = 100;

/// The Deployment `web`, behind the demo's proxy.
pub struct Stage {
    proxy: Arc<Proxy>,
    router: Router,
    services: Vec<Arc<Service>>,
    kubernetes: Kubernetes,
    supervisor: Supervisor,
    elapsed: Duration,
}

impl Stage {
    /// Deploys the first image. The proxy serves these routes until the demo's folder next changes.
    pub async fn start(
        proxy: Arc<Proxy>,
        annotations: &[(&str, &str)],
        image: Image,
    ) -> anyhow::Result<Self> {
        let objects = read(concat!(
            include_str!("../manifests/settings.yaml"),
            include_str!("../manifests/web.yaml")
        ))?;
        let services = objects.iter().filter_map(|object| match object {
            Object::Service(service) => Some(service.clone()),
            _ => None,
        });
        let services = services.collect();
        let mut router = Router::new(options());
        router.apply(objects.into_iter().map(Change::Put));
        let kubernetes = Kubernetes::new(Key::new(NAMESPACE, "web"), annotations);
        let supervisor = Supervisor::new(CanaryState::new(&kubernetes.deployment));
        let mut stage =
            Self { proxy, router, services, kubernetes, supervisor, elapsed: Duration::ZERO };
        stage.set_image(image);
        stage.advance().await?;
        Ok(stage)
    }

    pub fn set_image(&mut self, image: Image) {
        self.kubernetes.set_image(image);
    }

    pub fn revisions(&self) -> Vec<Revision> {
        self.kubernetes.revisions()
    }

    /// Sends one round's requests, and counts them by the image that answered.
    pub async fn visit(&self) -> anyhow::Result<HashMap<String, usize>> {
        count_answers(self.proxy.addresses().http, None, REQUESTS_IN_ROUND).await
    }

    /// Gives Kubernetes and the supervisor one move each.
    pub async fn advance(&mut self) -> anyhow::Result<Effects> {
        let deleted = self.kubernetes.reconcile(&self.supervisor.state).await?;
        self.publish(deleted)?;
        let healthz = self.proxy.addresses().healthz.to_string();
        let rollout = Rollout {
            deployment: &self.kubernetes.deployment,
            revisions: &self.kubernetes.revisions(),
            pods: &self.kubernetes.summaries(),
            services: &self.services,
            readings: &Ok(vec![ask_replica(&healthz, &figures_path(NAMESPACE, None)).await]),
        };
        self.elapsed += ROUND;
        let now = Moment { elapsed: self.elapsed, time: Timestamp::now(), random: 0 };
        let effects = self.supervisor.step(&rollout, now);
        self.kubernetes.open_gates(&effects.gates);
        self.publish(Vec::new())?;
        Ok(effects)
    }

    /// Tells the proxy what it would learn from its watches in a cluster.
    fn publish(&mut self, deleted: Vec<String>) -> anyhow::Result<()> {
        let slice = |name| ObjectRef::new(Kind::EndpointSlice, Key::new(NAMESPACE, name));
        let mut changes: Vec<_> = deleted.into_iter().map(slice).map(Change::Delete).collect();
        for pod in &self.kubernetes.pods {
            let text = include_str!("../manifests/pod.yaml")
                .replace("$POD", &pod.name)
                .replace("$PORT", &pod.port.to_string())
                .replace("$READY", &pod.is_ready().to_string());
            changes.extend(read(&text)?.into_iter().map(Change::Put));
        }
        self.router.apply(changes);
        self.router.set_share(&self.kubernetes.deployment.key, self.supervisor.share.clone());
        self.proxy.serve(self.router.table());
        Ok(())
    }
}

fn read(text: &str) -> anyhow::Result<Vec<Object>> {
    let options = ReadOptions { namespace: NAMESPACE.into(), kinds: Kind::ROUTING.into() };
    let manifest = Manifest::read(&"demo".into(), text.as_bytes(), &options)
        .map_err(|report| anyhow!("{report}"))?;
    ensure!(manifest.reports.is_empty(), "a manifest of the demo is wrong: {:?}", manifest.reports);
    Ok(manifest.entries.into_iter().filter_map(|entry| entry.object).collect())
}
