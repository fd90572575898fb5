//! The tasks that read Gateway API's objects, the Namespaces, and the Gateways' Services.
//!
//! Until Gateways can be listed, one task asks for them now and then, and logs nothing. After that
//! each kind has a watch of its own, which waits in the same way if its CRD or its right is missing.
//! Only a 404 or a 403 says that something is missing. After any other error the task tries again.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{api::ListParams, core::PartialObjectMeta};
use lodesman_compile::Exposure;
use lodesman_objects::{Key, Kind, Object, gateway::GatewayObject};
use lodesman_serving::LogThrottle;
use tokio::{runtime::Handle, sync::mpsc, task::JoinSet, time::sleep};

use super::{
    board::Stored,
    discovery::{Discovery, Served},
    resource::{Unparsed, Versioned, plural},
    service::{self, GatewayServices},
};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    ingress::{
        addresses::{AddressSource, Addresses},
        snapshot::REFRESH_INTERVAL,
    },
    watch::{Refusal, Tolerant, Update, Watch, domain_object},
};

/// A CRD or a right that is missing is looked for again this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(8);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

pub(in crate::ingress) enum News {
    /// Gateways cannot be listed, for lack of the CRD or of the right.
    Off,
    /// It is not yet known what exists. The task goes on trying.
    Failure(String),
    Absent(Kind),
    Forbidden(Kind),
    Objects(Kind, Update<(GatewayObject, Stored)>),
    Namespaces(Update<Object>),
    /// Each Service's Gateway, and what the Service exposes of it.
    Services(Update<(Key, Exposure)>),
    /// The Ingresses' addresses, or `None` if they cannot be read just now.
    SharedAddresses(Option<Addresses>),
}

/// Dropping this ends the tasks.
pub(super) struct Watches {
    /// `None` in a command that serves no traffic, and so does not know where the proxies run.
    pub services: Option<GatewayServices>,
    reader: Arc<Reader>,
    tasks: JoinSet<()>,
    /// Where the other watches run, so that a compilation does not block the tasks.
    runtime: Handle,
}

/// What the tasks share.
struct Reader {
    cluster: Cluster,
    /// `None` is all namespaces.
    namespace: Option<String>,
    sender: mpsc::Sender<News>,
    discovery: Discovery,
    complaints: LogThrottle,
}

impl Watches {
    pub fn new(cluster: Cluster, namespace: Option<String>, sender: mpsc::Sender<News>) -> Self {
        let (discovery, complaints) = (Discovery::default(), LogThrottle::new(COMPLAINT_INTERVAL));
        let reader = Arc::new(Reader { cluster, namespace, sender, discovery, complaints });
        Self { services: None, reader, tasks: JoinSet::new(), runtime: Handle::current() }
    }

    pub fn start(&mut self) {
        let (reader, services) = (self.reader.clone(), self.services.clone());
        let run = async move {
            reader.wait_for_gateways().await;
            let mut tasks = JoinSet::new();
            for &kind in Kind::GATEWAY {
                tasks.spawn(reader.clone().follow(kind));
            }
            tasks.spawn(reader.clone().follow_namespaces());
            tasks.spawn(reader.follow_services(services));
            tasks.join_all().await;
        };
        self.tasks.spawn_on(run, &self.runtime);
    }

    pub fn follow_addresses(&mut self, source: AddressSource) {
        self.tasks.spawn_on(self.reader.clone().follow_addresses(source), &self.runtime);
    }
}

impl Reader {
    async fn wait_for_gateways(&self) {
        let mut is_first = true;
        loop {
            let refusal = match self.try_listing(Kind::Gateway).await {
                Ok(None) => return,
                Ok(Some(refusal)) => refusal,
                Err(cause) => {
                    self.fail(Kind::Gateway, cause).await;
                    continue;
                }
            };
            if std::mem::take(&mut is_first) {
                self.send(News::Off).await;
                // A role that may read routes was meant for Gateway API.
                if refusal == Refusal::Forbidden
                    && self.try_listing(Kind::HTTPRoute).await == Ok(None)
                {
                    warn_of_missing_right(Kind::Gateway);
                }
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn try_listing(&self, kind: Kind) -> Result<Option<Refusal>, String> {
        let api = Versioned::v1(kind).api(&self.cluster, self.namespace.as_deref());
        let Err(error) = in_time(api.list(&ListParams::default().limit(1))).await? else {
            return Ok(None);
        };
        Refusal::of(status_of(&error)).map(Some).ok_or_else(|| describe(&error))
    }

    async fn follow(self: Arc<Self>, kind: Kind) {
        let (mut versioned, mut has_warned) = (Versioned::v1(kind), false);
        loop {
            let read = move |object: Unparsed| {
                Some((object.parse(kind)?, Stored::new(object, versioned.version)))
            };
            let watch = Watch::new(versioned.api(&self.cluster, self.namespace.as_deref()));
            let wrap = move |update| News::Objects(kind, update);
            let Some(refusal) = watch.run_until_refused(read, wrap, self.sender.clone()).await
            else {
                return;
            };
            match (self.discover(kind).await, refusal) {
                (Served::As(version), _) if version != versioned.version => {
                    versioned.version = version;
                }
                // The CRD has just been made, or the API server is still starting.
                (Served::As(_), Refusal::NotFound) => sleep(PAUSE_AFTER_FAILURE).await,
                (Served::As(_) | Served::Unknown, Refusal::Forbidden) => {
                    self.forbid(kind, &mut has_warned).await;
                }
                (Served::No, _) | (Served::Unknown, Refusal::NotFound) => {
                    self.send(News::Absent(kind)).await;
                    sleep(RETRY_INTERVAL).await;
                    while let Served::No = self.discover(kind).await {
                        sleep(RETRY_INTERVAL).await;
                    }
                }
            }
        }
    }

    async fn discover(&self, kind: Kind) -> Served {
        loop {
            match self.discovery.find(&self.cluster, kind).await {
                Ok(served) => return served,
                Err(cause) => self.fail(kind, cause).await,
            }
        }
    }

    async fn follow_namespaces(self: Arc<Self>) {
        let read = |found: PartialObjectMeta<Namespace>| {
            domain_object(Namespace { metadata: found.metadata, ..Namespace::default() })
        };
        let mut has_warned = false;
        loop {
            let watch = Watch::new(self.cluster.global::<PartialObjectMeta<Namespace>>());
            if watch.run_until_refused(read, News::Namespaces, self.sender.clone()).await.is_none()
            {
                return;
            }
            self.forbid(Kind::Namespace, &mut has_warned).await;
        }
    }

    async fn follow_services(self: Arc<Self>, settings: Option<GatewayServices>) {
        let namespace = settings.as_ref().map(|settings| settings.namespace.as_str());
        let labels = settings.as_ref().map_or(service::OWNER_LABEL.into(), GatewayServices::labels);
        let read = |found: Tolerant<Service>| service::exposure(found.into_inner()?);
        // `check` and `explain` do without the Services if they may not read them.
        let mut has_warned = settings.is_none();
        loop {
            let watch = Watch::new(self.cluster.api(namespace)).labels(&labels).sparse();
            if watch.run_until_refused(read, News::Services, self.sender.clone()).await.is_none() {
                return;
            }
            self.forbid(Kind::Service, &mut has_warned).await;
        }
    }

    /// The leader logs why the addresses cannot be read, when it publishes them on Ingresses.
    async fn follow_addresses(self: Arc<Self>, source: AddressSource) {
        loop {
            let found = match in_time(source.read(&self.cluster)).await {
                Ok(Ok(addresses)) => Some(addresses),
                Ok(Err(error)) => Refusal::of(status_of(&error)).map(|_| Addresses::default()),
                Err(_) => None,
            };
            self.send(News::SharedAddresses(found)).await;
            sleep(REFRESH_INTERVAL).await;
        }
    }

    async fn forbid(&self, kind: Kind, has_warned: &mut bool) {
        if !std::mem::replace(has_warned, true) {
            warn_of_missing_right(kind);
        }
        self.send(News::Forbidden(kind)).await;
        sleep(RETRY_INTERVAL).await;
    }

    async fn fail(&self, kind: Kind, cause: String) {
        let cause = format!("cannot tell whether the cluster has {}: {cause}", plural(kind));
        self.send(News::Failure(cause.clone())).await;
        sleep(PAUSE_AFTER_FAILURE).await;
        if self.complaints.allows() {
            tracing::warn!("{cause}; trying again");
        }
    }

    /// If the receiver is gone, the tasks are about to be ended with it.
    async fn send(&self, news: News) {
        drop(self.sender.send(news).await);
    }
}

fn warn_of_missing_right(kind: Kind) {
    let effect = match kind {
        Kind::GatewayClass | Kind::Gateway => "no Gateway is taken on",
        Kind::BackendTLSPolicy => "no route is taken on, since its backends may need TLS",
        Kind::ReferenceGrant => "references to other namespaces are refused",
        Kind::Namespace => "a Gateway that selects namespaces by their labels admits none",
        Kind::Service => "Gateways get no address of their own",
        _ => "they are not served",
    };
    let place = if kind == Kind::Service { " in the controller's namespace" } else { "" };
    tracing::warn!("the role may not list and watch {}{place}, so {effect}", plural(kind));
}
